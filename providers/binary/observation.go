package binary

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/providers"
)

// An observation is all that Install reads on the host, or fetches, for one request.
type observation struct {
	inventory inventory
	links     linkSet
	desired   desiredState
	current   currentState
	// others are the installations in other install directories that the links point into.
	others []installation
}

func (i *Installer) observeRequest(ctx context.Context, settings providers.Installation) (o observation, err error) {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { o.inventory, err = i.list(groupCtx, settings.InstallDir); return err })
	group.Go(func() (err error) { o.links, err = i.readLinks(groupCtx, settings.BinDir); return err })
	if err := group.Wait(); err != nil {
		return o, err
	}
	i.seeBinDir(o.inventory.facts.Layout, settings.BinDir)
	if o.desired, o.current, err = i.choose(ctx, o.inventory, settings); err != nil {
		return o, err
	}
	o.others, err = i.listAll(ctx, o.links.otherInstallDirs(o.inventory.dir))
	return o, err
}

type earlyObservation struct {
	settings providers.Installation
	result   func() (observation, error)
	// expired is true once the context of ReadAhead has ended.
	expired func() bool
}

// ReadAhead does the reading and the download of one later Install with the same settings. The result is dropped when ctx ends.
func (i *Installer) ReadAhead(ctx context.Context, settings providers.Installation) {
	early := &earlyObservation{
		settings: settings,
		result:   sync.OnceValues(func() (observation, error) { return i.observeRequest(ctx, settings) }),
		expired:  func() bool { return ctx.Err() != nil },
	}
	i.mu.Lock()
	i.ahead = append(i.ahead, early)
	i.mu.Unlock()
	_, _ = early.result() // Install reports a failure
}

// takeObservation prefers one that ReadAhead has begun.
func (i *Installer) takeObservation(ctx context.Context, settings providers.Installation) (observation, error) {
	i.mu.Lock()
	i.ahead = slices.DeleteFunc(i.ahead, func(early *earlyObservation) bool { return early.expired() })
	var early *earlyObservation
	if at := slices.IndexFunc(i.ahead, func(early *earlyObservation) bool { return early.settings == settings }); at >= 0 {
		early = i.ahead[at]
		i.ahead = slices.Delete(i.ahead, at, at+1)
	}
	i.mu.Unlock()
	if early != nil {
		// It may have been begun for another cluster on this host, whose observation has ended since.
		if o, err := early.result(); !early.expired() {
			return o, err
		}
	}
	return i.observeRequest(ctx, settings)
}
