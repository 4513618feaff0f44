package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/docker/docker/api/types/image"

	"github.com/etcdform/etcdform/internal/change"
)

// stallTimeout ends a pull that has gone silent. A pull that makes progress may take any time.
const stallTimeout = 2 * time.Minute

func (i *Installer) pull(ctx context.Context, name string) error {
	api, err := i.engine.api(ctx)
	if err != nil {
		return err
	}
	login, err := i.login(ctx, registryOf(name))
	if err != nil {
		return fmt.Errorf("read the login to %s from Docker's configuration in %s: %w", registryOf(name), i.configDir(), err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(i.stall, func() { cancel(fmt.Errorf("no progress for %s: check the host's way to the registry", i.stall)) })
	defer stall.Stop()

	change.Report(ctx, change.Progress{Text: "pulling " + name})
	stream, err := api.ImagePull(ctx, name, image.PullOptions{RegistryAuth: login})
	if err == nil {
		defer stream.Close()
		err = followPull(stream, func(done, total int64) {
			stall.Reset(i.stall)
			change.Report(ctx, change.Progress{Text: "pulling " + name, Done: done, Total: total})
		})
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("pull %s: %w", name, context.Cause(ctx))
	}
	return explainPull(name, login != "", err)
}

type pullMessage struct {
	ID             string
	Status         string
	ProgressDetail struct{ Current, Total int64 }
	Error          string
	ErrorDetail    struct{ Message string }
}

// followPull reads the stream to its end. The engine has answered 200 by then,
// so a later failure is only a message in it.
func followPull(stream io.Reader, report func(done, total int64)) error {
	type amount struct{ done, total int64 }
	layers := map[string]amount{}
	for decoder := json.NewDecoder(stream); ; {
		var m pullMessage
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if text := cmp.Or(m.ErrorDetail.Message, m.Error); text != "" {
			return errors.New(text)
		}
		switch m.Status {
		case "Downloading":
			layers[m.ID] = amount{m.ProgressDetail.Current, m.ProgressDetail.Total}
		case "Download complete":
			layers[m.ID] = amount{layers[m.ID].total, layers[m.ID].total}
		}
		var sum amount
		for _, layer := range layers {
			sum.done, sum.total = sum.done+layer.done, sum.total+layer.total
		}
		report(sum.done, sum.total)
	}
}

// The engine passes most of a registry's answers on as text in a 500.
var (
	deniedText  = regexp.MustCompile(`(?i)unauthorized|no basic auth credentials|authentication required|access denied|denied: |403 forbidden`)
	missingText = regexp.MustCompile(`(?i)manifest unknown|name unknown|not found`)
)

func explainPull(name string, loggedIn bool, err error) error {
	server := registryOf(name)
	switch denied := deniedText.MatchString(err.Error()); {
	case denied && loggedIn:
		return fmt.Errorf("pull %s: the registry refused the login: run `docker login %s` again, and check repo (%w)", name, server, err)
	case denied:
		return fmt.Errorf("pull %s: the registry refused access without a login: run `docker login %s`, and check repo (%w)", name, server, err)
	case missingText.MatchString(err.Error()):
		return fmt.Errorf("pull %s: the registry has no such image: check repo, and version or tag (%w)", name, err)
	}
	return fmt.Errorf("pull %s: %w", name, err)
}
