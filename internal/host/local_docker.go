package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/go-connections/tlsconfig"

	"github.com/etcdform/etcdform/internal/secret"
)

const dockerSocket = "/var/run/docker.sock"

func (l *Local) seemsToHaveDocker() bool {
	_, err := os.Stat(dockerSocket)
	return err == nil || l.Getenv.Get("DOCKER_HOST") != ""
}

// DockerEngine implements Host, with DOCKER_HOST and Docker's TLS variables.
func (l *Local) DockerEngine(ctx context.Context) (net.Conn, error) {
	where := cmp.Or(l.Getenv.Get("DOCKER_HOST"), "unix://"+dockerSocket)
	if socket, ok := strings.CutPrefix(where, "unix://"); ok {
		return l.Dial(ctx, "unix", cmp.Or(socket, dockerSocket))
	}
	if !strings.Contains(where, "://") {
		where = "tcp://" + where
	}
	u, err := url.Parse(where)
	if err != nil || (u.Scheme != "tcp" && u.Scheme != "ssh") {
		return nil, fmt.Errorf("DOCKER_HOST is %q: write unix://PATH or tcp://HOST:PORT", secret.HideURLLogins(where))
	}
	name := cmp.Or(u.Hostname(), "localhost")
	if u.Scheme == "ssh" || !isThisMachine(ctx, name) {
		return nil, fmt.Errorf("DOCKER_HOST points at another machine (%s), but a member's data and files "+
			"must be on the engine's own host: unset it, and name that machine in a host block", name)
	}
	if l.Getenv.Get("DOCKER_TLS_VERIFY")+l.Getenv.Get("DOCKER_TLS") == "" {
		return l.Dial(ctx, "tcp", net.JoinHostPort(name, cmp.Or(u.Port(), "2375")))
	}
	config, err := l.dockerTLS()
	if err != nil {
		return nil, fmt.Errorf("read Docker's certificates (DOCKER_CERT_PATH): %s", err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", net.JoinHostPort(name, cmp.Or(u.Port(), "2376")))
}

func (l *Local) dockerTLS() (*tls.Config, error) {
	dir := cmp.Or(l.Getenv.Get("DOCKER_CERT_PATH"), l.Getenv.Get("DOCKER_CONFIG"), filepath.Join(l.Getenv.Get("HOME"), ".docker"))
	options := tlsconfig.Options{
		CAFile: filepath.Join(dir, "ca.pem"), ExclusiveRootPools: true, InsecureSkipVerify: l.Getenv.Get("DOCKER_TLS_VERIFY") == "",
	}
	if _, err := os.Stat(filepath.Join(dir, "cert.pem")); err == nil {
		options.CertFile, options.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	}
	return tlsconfig.Client(options)
}

func isThisMachine(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	found, _ := net.DefaultResolver.LookupIP(ctx, "ip", name)
	own, _ := net.InterfaceAddrs()
	return len(found) > 0 && !slices.ContainsFunc(found, func(ip net.IP) bool {
		return !ip.IsLoopback() && !ip.IsUnspecified() && !slices.ContainsFunc(own, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	})
}
