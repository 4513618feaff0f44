package test

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/recordtest"
	"github.com/etcdform/etcdform/test/rig"
)

func TestKubernetesOnACluster(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	files := filepath.Join(o.dir, "apiserver")
	certificate := block("etcd_certificate", "apiserver", inCluster, set("directory", files))
	o.configure(ms.cluster(), certificate).apply().changed(mainCluster, "etcd_certificate.apiserver")
	var urls []string
	for _, m := range ms {
		urls = append(urls, m.secureURL())
	}
	k := rig.StartKube(t, "--etcd-servers="+strings.Join(urls, ","),
		"--etcd-cafile="+files+"/ca.crt", "--etcd-certfile="+files+"/client.crt", "--etcd-keyfile="+files+"/client.key")

	t.Run("backend", func(t *testing.T) {
		recordtest.Run(t, func(t *testing.T) recordtest.Subject { return recordtest.OnKubernetes(t, k) })
	})

	step(t, "it serves through a roll", func(t *testing.T) {
		b := recordtest.OnKubernetes(t, k).Open(t)
		held := recordtest.Lock(t, b, record.DefaultWorkspace)
		before := processesUnder(o.root)

		rolling, rolled := context.WithCancel(t.Context())
		defer rolled()
		var writer errgroup.Group
		var written uint64
		writer.Go(func() error {
			for ; rolling.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if err := b.Put(held, record.DefaultWorkspace, recordtest.Sample(written)); err != nil {
					return err
				}
				written++
			}
			return nil
		})
		o.in(t).configure(ms.cluster("snapshot_count = 5000"), certificate).apply().changed(mainCluster)
		rolled()
		must(t, writer.Wait())

		for _, pid := range processesUnder(o.root) {
			equal(t, "process "+pid+" is from before the roll", slices.Contains(before, pid), false)
		}
		stored, err := b.Get(held, record.DefaultWorkspace)
		must(t, err)
		equal(t, "serial", stored.Serial, written)
		recordtest.LockedBy(t, b, held.Holder)
		rig.Eventually(t, patience, "the API server to be ready", func() error { return k.Do(http.MethodGet, "/readyz", nil, nil) })
	})
}
