package bucket

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"

	"github.com/minio/minio-go/v7"

	"github.com/etcdform/etcdform/internal/change"
)

// classed is an error that errors.Is also takes for one of package fs.
type classed struct {
	error
	class error
}

func (c classed) Is(target error) bool { return target == c.class }

// explain says what the operator can do about an error of the client.
func (b *s3) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	request, unsent := errors.AsType[*url.Error](err)
	switch {
	case answered:
		return b.explainAnswer(answer)
	case errors.Is(context.Cause(ctx), errNoAnswer), errors.Is(context.Cause(ctx), errStalled):
		return change.Unreachable.Errorf(change.Failed, "%s is unreachable: %w", b.client.EndpointURL(), context.Cause(ctx))
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case untrusted:
		return fmt.Errorf("the certificate of %s is from an unknown CA: set ca_file to that CA's certificate", b.client.EndpointURL())
	case unsent:
		return change.Unreachable.Errorf(change.Failed, "the connection to %s failed: %w", b.client.EndpointURL(), request.Err)
	}
	return err
}

// refusedLogins are AWS's codes, and versitygw's for an unknown access key.
var refusedLogins = []string{"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "XAdminUserNotFound"}

func (b *s3) explainAnswer(answer minio.ErrorResponse) error {
	said := fmt.Sprintf("%s: %s", answer.Code, answer.Message)
	switch {
	case answer.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case answer.Code == minio.NoSuchBucket:
		return fmt.Errorf("the bucket %s does not exist: create it, or correct url", b.bucket)
	case slices.Contains(refusedLogins, answer.Code):
		return fmt.Errorf("the server refuses the credentials (%s): correct those in %s", answer.Code, b.login)
	case answer.Code == minio.AccessDenied:
		return classed{fmt.Errorf("access is denied to the credentials in %s", b.login), fs.ErrPermission}
	case answer.StatusCode == http.StatusInsufficientStorage, answer.Code == "QuotaExceeded":
		return fmt.Errorf("the store is full (%s)", said)
	case answer.StatusCode == http.StatusTooManyRequests, answer.Code == "SlowDown":
		return fmt.Errorf("the server throttles requests, and has refused one %d times (%s): try again later", tries, said)
	}
	return fmt.Errorf("the server answers with status %d (%s)", answer.StatusCode, said)
}
