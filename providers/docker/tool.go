package docker

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"regexp"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

func (m *Manager) Tool(ctx context.Context, s providers.Service, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, host.CommandTimeout)
	defer cancel()
	at, c, err := m.find(ctx, s)
	if err != nil {
		return nil, err
	}
	program = path.Join(path.Dir(s.Program), program)
	if c.running() && c.Config.Image == s.Image {
		return c.exec(ctx, append([]string{program}, args...))
	}
	d, err := definitionOf(s)
	if err != nil {
		return nil, err
	}
	user, err := m.userIDs(ctx, s.User)
	if err != nil {
		return nil, err
	}
	config, hostConfig := d.container(at, user)
	return m.engine.runOnce(ctx,
		&container.Config{Image: s.Image, Entrypoint: []string{program}, Cmd: args, User: user, WorkingDir: config.WorkingDir},
		&container.HostConfig{NetworkMode: hostConfig.NetworkMode, Binds: hostConfig.Binds, Mounts: hostConfig.Mounts, SecurityOpt: hostConfig.SecurityOpt})
}

// missingProgram is how the runtime says so; the engine has no code for it.
var missingProgram = regexp.MustCompile(`exec: .*(no such file or directory|executable file not found)`)

func (c *inspected) exec(ctx context.Context, argv []string) ([]byte, error) {
	created, err := c.api.ContainerExecCreate(ctx, c.ID, container.ExecOptions{Cmd: argv, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return nil, err
	}
	stream, err := c.api.ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	stdout, stderr, err := collect(ctx, stream)
	if err != nil {
		return stdout, fmt.Errorf("%s: %w", argv[0], err)
	}
	var ended container.ExecInspect
	err = change.Poll(ctx, callTimeout, func() (done bool, err error) {
		if ended, err = c.api.ContainerExecInspect(ctx, created.ID); err == nil && ended.Running {
			return false, fmt.Errorf("%s closed its output, but has not ended", argv[0])
		}
		return true, err
	})
	switch {
	case err != nil || ended.ExitCode == 0:
		return stdout, err
	case missingProgram.Match(stdout):
		return nil, &host.ExitError{Program: argv[0], Code: host.NotFound, Stderr: "not found"}
	}
	return stdout, &host.ExitError{Program: argv[0], Code: ended.ExitCode, Stderr: stderr}
}

// toolLabel marks the containers of runOnce, with thisProcess of the process that made them.
const toolLabel = "etcdform.tool"

var thisProcess = rand.Text()

// removeUnstarted clears away what a run left that was killed before it could start its container. The engine would keep
// that container, and so its image, for ever.
func (e *Engine) removeUnstarted(ctx context.Context, api *client.Client) error {
	left, err := e.containers(ctx, filters.Arg("label", toolLabel), filters.Arg("status", "created"))
	for _, c := range left {
		if c.Labels[toolLabel] != thisProcess {
			_ = api.ContainerRemove(ctx, c.ID, container.RemoveOptions{RemoveVolumes: true}) // one that has started since removes itself
		}
	}
	return err
}

// runOnce runs a container that the engine removes by itself, so that none is
// left when etcdform is killed while it runs.
func (e *Engine) runOnce(ctx context.Context, config *container.Config, hostConfig *container.HostConfig) ([]byte, error) {
	api, err := e.api(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.removeUnstarted(ctx, api); err != nil {
		return nil, err
	}
	program := config.Entrypoint[0]
	config.Labels, hostConfig.AutoRemove = map[string]string{toolLabel: thisProcess}, true
	created, err := api.ContainerCreate(ctx, config, hostConfig, nil, nil, "")
	if err != nil {
		return nil, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout)
		defer cancel()
		_ = api.ContainerRemove(ctx, created.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}) // usually gone already
	}()
	stream, err := api.ContainerAttach(ctx, created.ID, container.AttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	ended, failed := api.ContainerWait(waiting, created.ID, container.WaitConditionRemoved)
	if err := api.ContainerStart(ctx, created.ID, container.StartOptions{}); err != nil {
		if missingProgram.MatchString(err.Error()) {
			return nil, &host.ExitError{Program: program, Code: host.NotFound, Stderr: "not found"}
		}
		return nil, err
	}
	stdout, stderr, err := collect(ctx, stream)
	if err == nil {
		select {
		case end := <-ended:
			if end.StatusCode != 0 {
				return stdout, &host.ExitError{Program: program, Code: int(end.StatusCode), Stderr: stderr}
			}
			return stdout, nil
		case err = <-failed:
		}
	}
	return stdout, fmt.Errorf("%s: %w", program, err)
}

// collect reads a process's outputs to their end.
func collect(ctx context.Context, stream types.HijackedResponse) (stdout []byte, stderr string, err error) {
	defer context.AfterFunc(ctx, stream.Close)()
	var out, errs bytes.Buffer
	_, err = stdcopy.StdCopy(&out, &errs, stream.Reader)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return out.Bytes(), errs.String(), err
}
