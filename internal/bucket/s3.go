package bucket

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/textfile"
)

const (
	// An upload holds its parts in memory. S3 takes 10,000 parts, which is ten times etcd's largest advised database.
	partSize, partsAtOnce = 8 << 20, 3
	// tries is how often a request is sent to a server that throttles or fails. The pauses average half a second.
	tries = 20
	// answerTimeout bounds a small request with all its tries, and the wait for each page of a listing.
	answerTimeout = 30 * time.Second
	// abandonedAge tells the upload of a killed run from that of a run on another machine.
	abandonedAge = 24 * time.Hour
)

var errNoAnswer = fmt.Errorf("no answer in %s", answerTimeout)

type s3 struct {
	client         minio.Core
	transport      *http.Transport
	bucket, prefix string
	// login says where the credentials came from.
	login string
}

// OpenS3 finds the credentials, and sends nothing to the store yet. The bucket's objects are those in one folder under the
// settings' prefix.
func OpenS3(ctx context.Context, s *spec.S3, folder string) (Bucket, error) {
	endpoint, err := url.Parse(cmp.Or(s.Endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	roots := s.CAs
	if s.CABundle != "" {
		bundle, err := textfile.Read(s.CABundle)
		if err != nil {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
		roots = x509.NewCertPool()
		roots.AppendCertsFromPEM(bundle)
	}
	b := &s3{transport: newTransport(roots), bucket: s.Bucket, prefix: strings.TrimPrefix(s.Prefix+"/"+folder+"/", "/")}
	creds, login, err := findCredentials(ctx, s)
	if err != nil {
		return nil, err
	}
	b.login = login
	b.client.Client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: creds, Secure: endpoint.Scheme == "https", Region: s.Region, Transport: watchedTransport{b.transport}, MaxRetries: tries,
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (b *s3) Close() { b.transport.CloseIdleConnections() }

// withAnswerTimer returns a context that ends after answerTimeout, unless the timer is stopped or reset.
func withAnswerTimer(ctx context.Context) (_ context.Context, timer *time.Timer, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer = time.AfterFunc(answerTimeout, func() { cancel(errNoAnswer) })
	return ctx, timer, func() {
		timer.Stop()
		cancel(nil)
	}
}

func (b *s3) List(ctx context.Context) (objects []Object, err error) {
	ctx, timer, release := withAnswerTimer(ctx)
	defer release()
	for o := range b.client.ListObjectsIter(ctx, b.bucket, minio.ListObjectsOptions{Prefix: b.prefix}) {
		timer.Reset(answerTimeout)
		if o.Err != nil {
			return nil, b.explain(ctx, o.Err)
		}
		if name := strings.TrimPrefix(o.Key, b.prefix); name != "" && !strings.Contains(name, "/") {
			objects = append(objects, Object{Name: name, Size: o.Size})
		}
	}
	// A listing that is cancelled just ends.
	return objects, context.Cause(ctx)
}

func (b *s3) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	ctx, timer, release := withAnswerTimer(ctx)
	body, _, _, err := b.client.GetObject(ctx, b.bucket, b.prefix+name, minio.GetObjectOptions{})
	timer.Stop()
	if err != nil {
		defer release()
		return nil, b.explain(ctx, err)
	}
	return download{body, release}, nil
}

type download struct {
	io.ReadCloser
	release func()
}

func (d download) Close() error {
	defer d.release()
	return d.ReadCloser.Close()
}

// Put has no deadline as a whole, since the link may be slow.
func (b *s3) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	ctx, cancel := watchStalls(ctx)
	defer cancel(nil)
	// Every server checks an MD5, and a bucket with object lock takes nothing without a checksum.
	_, err := b.client.Client.PutObject(ctx, b.bucket, b.prefix+name, content, size, minio.PutObjectOptions{
		PartSize: partSize, NumThreads: partsAtOnce, ConcurrentStreamParts: true, SendContentMd5: true,
	})
	return b.explain(ctx, err)
}

func (b *s3) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errNoAnswer)
	defer cancel()
	return b.explain(ctx, b.client.RemoveObject(ctx, b.bucket, b.prefix+name, minio.RemoveObjectOptions{}))
}

func (b *s3) Sweep(ctx context.Context, ours func(string) bool) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for upload := range b.client.ListIncompleteUploads(ctx, b.bucket, b.prefix, true) {
		if upload.Err == nil && ours(strings.TrimPrefix(upload.Key, b.prefix)) && time.Since(upload.Initiated) > abandonedAge {
			_ = b.client.AbortMultipartUpload(ctx, b.bucket, upload.Key, upload.UploadID)
		}
	}
}
