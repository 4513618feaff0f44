package etcdform

import (
	"cmp"
	"context"
	"io"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/ctl"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/scratchetcd"
)

// Etcdctl is one run of etcdctl. The fields are as in [os/exec.Cmd], except that a nil Env is an empty one.
type Etcdctl struct {
	Args, Env      []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	_ struct{}
}

func (e Etcdctl) command(program string) ctl.Command {
	return ctl.Command{Program: program, Args: e.Args, Env: e.Env, Stdin: e.Stdin, Stdout: e.Stdout, Stderr: cmp.Or(e.Stderr, io.Discard)}
}

// Ctl runs the etcdctl of [Options.Builtin], connected and logged in, and returns its exit code. With a code other than
// 0, the error may say which members were unreachable. Secrets are not removed from etcdctl's own output.
func (c *Config) Ctl(ctx context.Context, e Etcdctl, o ClusterOptions) (code int, err error) {
	if c.run.Builtin == nil {
		return 1, change.Refuse("there is no etcdctl without Options.Builtin")
	}
	code, err = run.Ctl(ctx, c.loaded, c.clusterOptions(o), e.command(c.run.Builtin.Path))
	return code, c.secrets.error(err)
}

// CtlSnapshot is [Config.Ctl] for a snapshot, which it restores into a scratch etcd. It takes only commands that read,
// needs no login, and touches no cluster.
func (c *Config) CtlSnapshot(ctx context.Context, s *Snapshot, e Etcdctl) (code int, err error) {
	tools, err := c.tools()
	if err := cmp.Or(err, ctl.CheckReads(e.Args)); err != nil {
		return 1, c.secrets.error(err)
	}
	server, err := scratchetcd.Start(ctx, tools.Etcd, s.source.File)
	if err != nil {
		return 1, c.secrets.error(err)
	}
	defer server.Stop()
	code, err = e.command(tools.Etcd).Run(ctx, []etcd.Endpoint{server.Client.Endpoint})
	return code, c.secrets.error(err)
}
