package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc"

	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/remote"
)

// loginLimit leaves a person time for a browser and a second factor.
const loginLimit = 5 * time.Minute

// logIn fetches the credentials if they are missing or have expired. It comes before a call, whose own limit is short.
func (a api) logIn(ctx context.Context) error {
	// Status and the lock's renewal cannot wait for a person.
	deadline, limited := ctx.Deadline()
	hurried := limited && time.Until(deadline) < remote.CallLimit
	ctx, cancel := context.WithTimeoutCause(ctx, loginLimit, fmt.Errorf("no answer in %s", loginLimit))
	defer cancel()
	switch {
	case a.plugin != nil:
		ran, err := a.plugin.refresh(ctx, !hurried)
		if ran {
			// A connection keeps the certificate that it began with.
			utilnet.CloseIdleConnectionsFor(a.client.Transport)
		}
		return err
	case a.provider != "":
		if err := a.refreshToken(ctx); err != nil {
			return fmt.Errorf("the kubeconfig's auth-provider %s failed: %w", a.provider, err)
		}
	}
	return nil
}

// refreshToken makes a request that is cancelled already. The provider refreshes its token first, and heeds no context.
func (a api) refreshToken(ctx context.Context) error {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	request, err := http.NewRequestWithContext(cancelled, http.MethodGet, a.server.JoinPath("version").String(), nil)
	if err != nil {
		return err
	}
	_, err = parallel.Abandonable(ctx, func() (struct{}, error) {
		response, err := a.client.Transport.RoundTrip(request)
		if errors.Is(err, context.Canceled) {
			return struct{}{}, nil
		} else if err != nil {
			return struct{}{}, err
		}
		response.Body.Close()
		return struct{}{}, nil
	})
	return err
}

func (b *backend) Get(ctx context.Context, workspace string) (*record.Record, error) {
	if err := b.api.logIn(ctx); err != nil {
		return nil, fmt.Errorf("cannot use the record in %s: %w", b.Place(workspace), err)
	}
	return b.Records.Get(ctx, workspace)
}

func (b *backend) Put(ctx context.Context, workspace string, r *record.Record) error {
	if err := b.api.logIn(ctx); err != nil {
		return fmt.Errorf("cannot write the record in %s: %w", b.Place(workspace), err)
	}
	return b.Records.Put(ctx, workspace, r)
}

func (b *backend) Delete(ctx context.Context, workspace string) error {
	if err := b.api.logIn(ctx); err != nil {
		return fmt.Errorf("cannot delete the record in %s: %w", b.Place(workspace), err)
	}
	return b.Records.Delete(ctx, workspace)
}
