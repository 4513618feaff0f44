package record

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// kubeAttemptLimit leaves time to renew a lock after a request that is never answered.
const kubeAttemptLimit = 4 * time.Second

// kubeAPI speaks JSON over client-go's transport. Its clients would hide the
// server's Date, and print the server's warnings.
type kubeAPI struct {
	client *http.Client
	server *url.URL
	// reached is set once the server has answered anything.
	reached *atomic.Bool
}

func newKubeAPI(config *rest.Config) (kubeAPI, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return kubeAPI{}, err
	}
	client, err := rest.HTTPClientFor(config)
	return kubeAPI{client, server, new(atomic.Bool)}, err
}

// A kubeRequest's body and into may be nil.
type kubeRequest struct {
	method, path string
	query        url.Values
	body, into   any
}

// A kubeRefusal is an answer other than success.
type kubeRefusal struct {
	code    int
	message string
}

func (e *kubeRefusal) Error() string { return "the API server answered: " + e.message }

func refusedWith(err error, code int) bool {
	refusal, ok := errors.AsType[*kubeRefusal](err)
	return ok && refusal.code == code
}

// do repeats a request until it is answered or ctx ends, which is safe because
// every write is conditional. It returns the server's time, or else zero.
func (a kubeAPI) do(ctx context.Context, r kubeRequest) (time.Time, error) {
	var failure error
	for {
		date, err := a.attempt(ctx, r)
		switch {
		case err == nil || !kubeTransient(err) && ctx.Err() == nil:
			return date, err
		case errors.Is(ctx.Err(), context.Canceled):
			return date, context.Cause(ctx)
		case !a.reached.Load() && failedToDial(err):
			return date, err
		case failure == nil || ctx.Err() == nil:
			failure = err
		}
		if !pause(ctx, 2*retryInterval) {
			return date, failure
		}
	}
}

func (a kubeAPI) attempt(ctx context.Context, r kubeRequest) (date time.Time, err error) {
	var body bytes.Buffer
	if r.body != nil {
		if err := json.NewEncoder(&body).Encode(r.body); err != nil {
			return date, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, kubeAttemptLimit)
	defer cancel()
	target := a.server.JoinPath(r.path)
	target.RawQuery = r.query.Encode()
	request, err := http.NewRequestWithContext(ctx, r.method, target.String(), &body)
	if err != nil {
		return date, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return date, err
	}
	defer response.Body.Close()
	a.reached.Store(true)
	date, _ = http.ParseTime(response.Header.Get("Date"))
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return date, err
	case response.StatusCode >= http.StatusMultipleChoices:
		var status metav1.Status
		_ = json.Unmarshal(answer, &status) // a proxy may send anything
		return date, &kubeRefusal{response.StatusCode, cmp.Or(status.Message, response.Status)}
	case r.into == nil:
		return date, nil
	}
	return date, json.Unmarshal(answer, r.into)
}

func failedToDial(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial"
}

func kubeTransient(err error) bool {
	if refusal, ok := errors.AsType[*kubeRefusal](err); ok {
		return refusal.code == http.StatusTooManyRequests || refusal.code >= http.StatusInternalServerError
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" // a TLS alert
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// get leaves into alone if there is no such object.
func (a kubeAPI) get(ctx context.Context, collection, name string, into any) (time.Time, error) {
	date, err := a.do(ctx, kubeRequest{method: http.MethodGet, path: collection + "/" + name, into: into})
	if refusedWith(err, http.StatusNotFound) {
		err = nil
	}
	return date, err
}

// save creates an object, or replaces the version of it that was read.
func (a kubeAPI) save(ctx context.Context, collection string, object metav1.Object) error {
	r := kubeRequest{method: http.MethodPost, path: collection, body: object}
	if object.GetResourceVersion() != "" {
		r.method, r.path = http.MethodPut, collection+"/"+object.GetName()
	}
	return a.change(ctx, r)
}

// remove deletes the version of an object that was read.
func (a kubeAPI) remove(ctx context.Context, collection string, object metav1.Object) error {
	return a.change(ctx, kubeRequest{
		method: http.MethodDelete, path: collection + "/" + object.GetName(),
		body: metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
		},
	})
}

func (a kubeAPI) change(ctx context.Context, r kubeRequest) error {
	_, err := a.do(ctx, r)
	// What a POST does not find is the namespace.
	if refusedWith(err, http.StatusConflict) || refusedWith(err, http.StatusNotFound) && r.method != http.MethodPost {
		return errChanged
	}
	return err
}

func (a kubeAPI) list(ctx context.Context, collection, selector string) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	query := url.Values{"labelSelector": {selector}}
	if _, err := a.do(ctx, kubeRequest{method: http.MethodGet, path: collection, query: query, into: &list}); err != nil {
		return nil, fmt.Errorf("list the records: %w", err)
	}
	return list.Items, nil
}
