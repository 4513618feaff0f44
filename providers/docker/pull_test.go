package docker

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

func hostAt(dockerHost string) *host.Local {
	return &host.Local{Getenv: func(name string) (string, bool) {
		value, ok := map[string]string{"DOCKER_HOST": dockerHost}[name]
		return value, ok
	}}
}

func TestPullStream(t *testing.T) {
	const progress = `{"status": "Downloading", "id": "a", "progressDetail": {"current": 5, "total": 9}}`
	for want, rest := range map[string]string{"disk full": `{"errorDetail": {"message": "disk full"}}`, "no progress": ""} {
		engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/images/create") {
				fmt.Fprint(w, progress, rest)
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		}))
		defer engine.Close()
		i := NewInstaller(NewEngine(hostAt(engine.Listener.Addr().String())), nil, nil)
		i.stall = time.Second
		var last change.Progress
		err := i.pull(change.WithProgress(t.Context(), func(p change.Progress) { last = p }), "registry.invalid/etcd:v1")
		if err == nil || !strings.Contains(err.Error(), want) || last.Done != 5 || last.Total != 9 {
			t.Errorf("got %v after %+v, want %q", err, last, want)
		}
	}
}

type forbidden struct{ host.Local }

func (*forbidden) DockerEngine(context.Context) (net.Conn, error) { return nil, fs.ErrPermission }

func TestUnreachableEngine(t *testing.T) {
	for want, h := range map[string]host.Host{
		"no Docker engine": hostAt("unix://" + filepath.Join(t.TempDir(), "s")),
		"another machine":  hostAt("ssh://elsewhere.invalid"),
		"docker group":     &forbidden{},
	} {
		if _, err := NewEngine(h).api(t.Context()); host.UnlessAbsent(err) == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
