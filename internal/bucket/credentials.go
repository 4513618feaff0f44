package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"

	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/spec"
)

var errNoCredentials = errors.New("there are no credentials: set access_key and secret_key in the block, " +
	"or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment, or a profile in ~/.aws. On a cloud machine, instance_role = true uses its role")

// findCredentials takes the first source that is set, and says which. No other is tried after that one fails.
func findCredentials(ctx context.Context, s *spec.S3) (_ *credentials.Credentials, source string, err error) {
	switch key, secret := s.Getenv("AWS_ACCESS_KEY_ID"), s.Getenv("AWS_SECRET_ACCESS_KEY"); {
	case s.AccessKey != "":
		return credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), "access_key and secret_key", nil
	case s.InstanceRole:
		return instanceRole(ctx, s.Getenv)
	case key != "" && secret != "":
		return credentials.NewStaticV4(key, secret, s.Getenv("AWS_SESSION_TOKEN")), "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", nil
	case key != "" || secret != "":
		return nil, "", errors.New("the environment has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case cmp.Or(s.Getenv("HOME"), s.Getenv("AWS_SHARED_CREDENTIALS_FILE"), s.Getenv("AWS_CONFIG_FILE")) == "":
		return nil, "", errNoCredentials
	}
	profile := cmp.Or(s.Getenv("AWS_PROFILE"), "default")
	creds, source := credentials.NewFileAWSCredentials("", profile), fmt.Sprintf("AWS's profile %q", profile)
	switch value, err := retrieve(ctx, creds); {
	case ini.IsErrDelimiterNotFound(err) || ini.IsErrEmptyKeyName(err):
		// The library's error has the line, which may be a secret.
		return nil, "", errors.New("a line in AWS's files of credentials is not of the form NAME = VALUE")
	case errors.Is(err, fs.ErrNotExist) || (err == nil && value.AccessKeyID == ""):
		return nil, "", errNoCredentials
	case err != nil:
		return nil, "", fmt.Errorf("read %s: %w", source, err)
	}
	return creds, source, nil
}

// instanceRole is the only way by which etcdform contacts a metadata service.
func instanceRole(ctx context.Context, getenv func(string) string) (*credentials.Credentials, string, error) {
	if strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return nil, "", errors.New("instance_role is true, but AWS_EC2_METADATA_DISABLED forbids that")
	}
	// A proxy would get its own machine's role, or see the credentials.
	direct := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	creds := credentials.New(&credentials.IAM{Client: direct, Endpoint: strings.TrimSuffix(getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")})
	if _, err := retrieve(ctx, creds); err != nil {
		return nil, "", fmt.Errorf("get the credentials of the instance role: %w", err)
	}
	return creds, "the instance role", nil
}

// retrieve gives up on a credential_process, which the library cannot interrupt.
func retrieve(ctx context.Context, creds *credentials.Credentials) (credentials.Value, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errNoAnswer)
	defer cancel()
	return parallel.Abandonable(ctx, func() (credentials.Value, error) { return creds.GetWithContext(nil) })
}
