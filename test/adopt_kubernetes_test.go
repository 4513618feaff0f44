package test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/test/rig"
)

const configMaps = "/api/v1/namespaces/" + rig.KubeNamespace + "/configmaps"

// useKubernetes creates objects, and retries as a controller does. The function that it returns checks that the API
// server never stalled, and has lost none.
func useKubernetes(t *testing.T, k *rig.Kube) (finish func()) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var user errgroup.Group
	var created []string
	user.Go(func() error {
		for last := time.Now(); ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			name := fmt.Sprint("object-", time.Now().UnixNano())
			if err := k.Do(http.MethodPost, configMaps, rig.KubeObject{Metadata: rig.KubeMetadata{Name: name}}, nil); err == nil {
				created, last = append(created, name), time.Now()
			} else if time.Since(last) > 2*maxGap {
				return err
			}
		}
		return nil
	})
	return func() {
		t.Helper()
		stop()
		must(t, user.Wait())
		var list struct{ Items []rig.KubeObject }
		rig.Eventually(t, patience, "the API server to list", func() error { return k.Do(http.MethodGet, configMaps, nil, &list) })
		must(t, unless(len(created) > 0, "no object was created"))
		for _, name := range created {
			must(t, unless(slices.ContainsFunc(list.Items, func(o rig.KubeObject) bool { return o.Metadata.Name == name }), "%s is lost", name))
		}
	}
}

// The API server is started once, and never gets another certificate or another list of members.
func TestKubernetesOutlivesAnAdoption(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), kubespray)
	a.write("kube/ca.pem", string(a.ca.cert))
	a.write("kube/node.pem", string(a.client.cert))
	a.write("kube/node-key.pem", string(a.client.key))
	dir := filepath.Join(a.dir, "kube")
	k := a.lab.StartKube(t, "--etcd-servers="+strings.Join(a.connect(a.ms...).Endpoints(), ","),
		"--etcd-cafile="+dir+"/ca.pem", "--etcd-certfile="+dir+"/node.pem", "--etcd-keyfile="+dir+"/node-key.pem")
	serving := func(name string, work func(*testing.T, adoption)) {
		step(t, name, func(t *testing.T) {
			finish := useKubernetes(t, k)
			work(t, a.during(t))
			finish()
		})
	}

	serving("takeover", func(_ *testing.T, a adoption) {
		a.imports()
		a.takesOver()
	})
	serving("upgrade", func(t *testing.T, a adoption) {
		a.edit(`version += ".*"`, fromMirror(a.lab.Mirror(), rig.V36)).apply("--yes").changed(mainCluster)
		equal(t, "versions", a.facts().Versions, []string{rig.V36, rig.V36, rig.V36})
	})
	h := a.addHost()
	a.ms = members{a.ms[0], a.ms[1], {"etcd4", h.Address, 2379, 2380, h}}
	serving("a member on a new host", func(t *testing.T, a adoption) {
		a.write("new.hcl", hostBlock(h))
		a.edit(`member "etcd3" \{.*\}`, a.ms[2].block()).apply("--yes").changed(mainCluster)
		equal(t, "cluster ID", a.facts().ClusterID, a.before.ClusterID)
		equal(t, "members", len(memberIDs(t, a.connect(a.ms...))), 3)
		a.lab.Hosts[2].Boot()
		equal(t, "processes on the host that has left", a.lab.Hosts[2].Sh(processesScript), "")
	})
	serving("renewal", func(t *testing.T, a adoption) {
		a.edit(`validity += ".*"`, `validity = "90d"`).apply("--yes").changed(mainCluster).says("renew")
		for _, m := range a.ms {
			for _, name := range []string{"server", "peer"} {
				leaf := pairOn(m.host, m.file("pki/current/"+name)).parse(t).Leaf
				must(t, leaf.CheckSignatureFrom(a.ca.parse(t).Leaf))
				equal(t, "the "+name+" certificate of "+m.name, fmt.Sprint(leaf.PublicKeyAlgorithm, time.Until(leaf.NotAfter) < 91*24*time.Hour), "RSA true")
			}
		}
		// Only a new connection meets the new certificates.
		a.run("member restart", "--yes").exits(0)
	})
	serving("a client's certificate and a backup", func(t *testing.T, a adoption) {
		a.write("more.hcl", block("etcd_certificate", "app", inCluster, set("directory", "app"))+backupBlock(rarely))
		a.apply("--yes").changed("etcd_certificate.app", backupAddress)
		equal(t, "version of the backup", a.ms[0].backupVersion(t, a.ms[0].backUp(t)), rig.V36)
		a.client = readPair(t, a.dir+"/app/client")
		equal(t, "reads with the new certificate", a.facts().Kept, "yesyesyes")
		a.plan().unchanged()
	})
}
