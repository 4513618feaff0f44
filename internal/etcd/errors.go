package etcd

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Is reports whether err is one of rpctypes' errors, in its gRPC or client form.
func Is(err error, targets ...error) bool {
	return err != nil && slices.ContainsFunc(targets, func(target error) bool {
		return errors.Is(err, target) || rpctypes.ErrorDesc(err) == rpctypes.ErrorDesc(target)
	})
}

// Denied reports whether a serving member turned the caller's identity away.
func Denied(err error) bool {
	return staleLogin(err) || Is(err, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed) || Passwordless(err)
}

// Passwordless reports whether a login failed because its user has no password.
// rpctypes has no name for that.
func Passwordless(err error) bool {
	return err != nil && strings.Contains(err.Error(), "password was given for no password user")
}

// Learner reports whether a call was turned away because the member is a learner.
func Learner(err error) bool { return Is(err, rpctypes.ErrGRPCNotSupportedForLearner) }

// Rejected reports whether a TLS handshake failed over a certificate.
func Rejected(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.Contains(text, "x509: ") || strings.Contains(text, "remote error: tls: ")
}

// Transient reports whether an error may pass by itself, as in an election or a
// restart. The call may or may not have been applied.
func Transient(err error) bool {
	if err == nil || Rejected(err) {
		return false
	}
	code := status.Code(err)
	if known := (rpctypes.EtcdError{}); errors.As(err, &known) {
		code = known.Code()
	}
	text := err.Error()
	return code == codes.Unavailable || code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) ||
		Is(err, rpctypes.ErrTooManyRequests) ||
		strings.Contains(text, "raft proposal dropped") || strings.Contains(text, "malformed header")
}

var grpcWrapping = regexp.MustCompile(
	`rpc error: code = \w+ desc = |connection error: desc = |transport: (Error while dialing: )?|latest balancer error: |"`)

// Reason is an error's text without gRPC's wrapping.
func Reason(err error) string {
	if errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded {
		return "no answer in time"
	}
	return grpcWrapping.ReplaceAllString(err.Error(), "")
}
