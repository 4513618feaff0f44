//go:build linux

package docker_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
	"github.com/etcdform/etcdform/providers/managertest"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func openImage(version string) providers.Installation {
	return providers.Installation{Repo: os.Getenv("OPEN") + "/coreos/etcd", Version: semver.New(version)}
}

// Only a program that uses the Go API can lack a built-in etcd.
func noVersion(t *testing.T, engine *docker.Engine) {
	i, byVersion := docker.NewInstaller(engine, nil, nil), openImage(rig.V36)
	_, err := install(t, i, providers.Installation{Repo: byVersion.Repo})
	advice.Words("has no etcd built in to take a version from").In(t, fmt.Sprint(err))
	for _, desired := range []providers.Installation{byVersion, {Repo: byVersion.Repo, Tag: "v" + rig.V36}} {
		_, err := install(t, i, desired)
		must(t, err)
	}
}

func stalledPull(t *testing.T, engine *docker.Engine) {
	impatient := docker.NewInstaller(engine, nil, nil)
	impatient.StallAfter(time.Second)
	sh(t, "nft 'table inet stall { chain output { type filter hook output priority 0; ip daddr "+rig.OperatorAddress+" drop; }; }'")
	_, err := install(t, impatient, openImage(rig.V36Old))
	sh(t, "nft delete table inet stall")
	advice.Words("check the host's way to the registry").In(t, fmt.Sprint(err))
	_, err = install(t, docker.NewInstaller(engine, nil, nil), openImage(rig.V36Old))
	must(t, err)
}

// Something like `docker image prune` runs between a plan and its changes.
func imageRemovedMeanwhile(t *testing.T, engine *docker.Engine, s managertest.Subject) {
	desired := openImage(rig.V36Old)
	pull := func() providers.Etcd {
		etcd, err := install(t, docker.NewInstaller(engine, nil, nil), desired)
		must(t, err)
		return etcd
	}
	next := pull()
	_, plan, err := docker.NewInstaller(engine, nil, nil).Install(t.Context(), desired)
	must(t, err)

	m := s.NewMember(t, "pruned", "")
	etcdctl := func(args ...string) string {
		out, err := s.Manager.Tool(t.Context(), m.Service, "etcdctl", append(args, "--endpoints="+m.ClientURL)...)
		must(t, err)
		return string(out)
	}
	m.Define()
	m.Serve()
	etcdctl("put", "key", "kept")
	m.Stop()
	m.Service.Image, m.Service.Version = next.Image, next.Version
	define, err := s.Manager.Define(t.Context(), m.Service)
	must(t, err)

	sh(t, "docker image rm "+next.Image)
	advice.Words("the engine does not have the image").In(t, fmt.Sprint(change.Run(t.Context(), plan.Changes)))
	advice.Words("lacks the image").In(t, fmt.Sprint(change.Run(t.Context(), define)))

	pull()
	m.Define()
	m.Serve()
	if got := etcdctl("get", "key"); got != "key\nkept\n" {
		t.Errorf("the member has %q", got)
	}
}
