package run

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/prune"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/backup"
	"github.com/etcdform/etcdform/resources/service"
)

// addOrphans removes members before the declared ones start, which may want their ports. Data is deleted once its
// server is up, and before the logins and certificates that reach the server.
func (b *builder) addOrphans(orphans prune.Orphans) {
	declared := slices.Clone(b.nodes)
	b.addVerdicts(orphans.Verdicts)
	var backups []*engine.Node
	for _, e := range orphans.Backups {
		backups = append(backups, b.add(resources.Pruned{Resource: b.orphanTimers(e)}, nil, b.orphanBlock(e)))
	}
	var servers []string
	if len(orphans.Servers) > 0 {
		members := service.Orphans{Declared: b.listeners()}
		var blocks []engine.Block
		for _, s := range orphans.Servers {
			servers, blocks = append(servers, s.Entry.Address), append(blocks, b.orphanBlock(s.Entry))
			for _, m := range s.Members {
				orphan := service.Orphan{Address: s.Entry.Address, Spec: m.Spec, Site: b.run.hosts[m.Spec.Host], Taken: m.Taken}
				members.Members = append(members.Members, orphan)
			}
		}
		node := b.add(members, backups, blocks...)
		for _, n := range declared {
			n.After = append(slices.Clip(n.After), node)
		}
	}
	data := b.addOrphanData(orphans.Data)
	for _, c := range orphans.Certificates {
		b.addOrphanCertificate(c, slices.Concat(declared, data))
	}
	for _, i := range orphans.Installations {
		// Installations share an inventory and links, so they are removed one after another.
		block, removal := b.orphanBlock(i.Entry), &resources.Installation{Spec: i.Spec, Site: b.run.hosts[i.Entry.Host], Delete: true}
		block.Needs = servers
		declared = append(declared, b.add(removal, slices.Clone(declared), block))
	}
}

func (b *builder) orphanBlock(e record.Resource) engine.Block {
	block := engine.Block{Address: e.Address, Base: e.Address}
	if on := b.run.hosts[e.Host]; on != nil && e.ClusterName == "" && (e.Key == nil || e.Key.Cluster == "") {
		block.Host = on.Name()
	}
	return block
}

func (b *builder) addVerdicts(verdicts []prune.Verdict) {
	var plan change.Plan
	var blocks []engine.Block
	for _, v := range verdicts {
		blocks = append(blocks, b.orphanBlock(v.Entry))
		if v.Refusal != nil {
			plan.Fail(v.Entry.Address, v.Refusal)
			continue
		}
		plan.Add(v.Entry.Address, "", change.Change{Kind: change.Forget, Subject: v.Entry.Address, Summary: "forget it", Do: change.Nothing})
		plan.Adopt(v.Entry.Address, v.Note)
	}
	if len(blocks) > 0 {
		b.add(resources.Verdict(plan), nil, blocks...)
	}
}

func (b *builder) orphanTimers(e record.Resource) *backup.Timers {
	declared := &config.Backup{Block: &config.Block{Address: e.Address}, Name: e.Backup.Name, Directory: e.Backup.Directory}
	if c := b.run.files.ClusterNamed(e.ClusterName); c != nil {
		declared.Cluster = c.Address
		return b.run.timers(declared)
	}
	timers := &backup.Timers{
		Address: e.Address, Name: e.Backup.Name, Directory: e.Backup.Directory,
		ClusterSpec: &spec.Cluster{Name: e.ClusterName}, Hosts: b.run.hosts,
	}
	for _, m := range e.Members {
		timers.ClusterSpec.Members = append(timers.ClusterSpec.Members, &spec.ClusterMember{Spec: spec.Member{Name: m.Name, Host: m.Host}})
		if on := b.run.hosts[m.Host]; !slices.Contains(timers.Sites, on) {
			timers.Sites = append(timers.Sites, on)
		}
	}
	return timers
}

// listeners are the peer ports of every member that the files have.
func (b *builder) listeners() (all []service.Listener) {
	add := func(on string, settings flags.Settings, leaves bool) {
		// Either of two host blocks that name one machine may be the orphan's.
		for address, s := range b.run.hosts {
			if b.run.files.SameMachine(address, on) {
				all = append(all, service.Listener{Site: s, PeerURLs: settings.URLs("initial_advertise_peer_urls"), Leaves: leaves})
			}
		}
	}
	for _, s := range b.run.files.Services {
		add(s.Host, s.Spec.Settings, s.Action == spec.ActionStop || s.Action == spec.ActionDelete)
	}
	for _, c := range b.run.files.Clusters {
		for _, m := range c.Spec.Members {
			add(m.Spec.Host, m.Settings(c.Spec.TLS.Goal(), host.Layout{}), false)
		}
	}
	return all
}

// addOrphanData returns the nodes that delete keys, and after them roles and users.
func (b *builder) addOrphanData(data []prune.Data) []*engine.Node {
	first, batches := len(b.nodes), keyBatches{}
	var logins []prune.Data
	for _, d := range data {
		switch address := d.Entry.Address; {
		case d.Entry.Prefix != nil:
			connection, after := b.connect(d.Via)
			names := slices.Sorted(slices.Values(d.Names))
			b.add(&resources.Prefix{
				Address: address, Prefix: string(d.Entry.Prefix.Name), Connection: connection, Timeout: schema.ConnectTimeout,
				Prunes: func(key string) bool {
					_, found := slices.BinarySearch(names, key)
					return found
				},
			}, after, b.orphanBlock(d.Entry))
		case d.Entry.Type == "etcd_key":
			key := spec.Key{Address: address, Key: d.Names[0], Action: spec.KeyDelete, Sensitive: true, Timeout: schema.ConnectTimeout}
			b.addKey(batches, keyBatchID{via: d.Via}, key, b.orphanBlock(d.Entry))
		default:
			logins = append(logins, d)
		}
	}
	keys, auths := slices.Clone(b.nodes[first:]), map[config.Connection]authNode{}
	for _, d := range logins {
		a, ok := auths[d.Via]
		if !ok {
			connection, after := b.connect(d.Via)
			a.auth = &resources.Auth{Connection: connection, Timeout: schema.ConnectTimeout}
			a.node = b.add(a.auth, slices.Concat(after, keys))
			auths[d.Via] = a
		}
		if d.Entry.Type == "etcd_role" {
			a.auth.Roles = append(a.auth.Roles, resources.Role{Address: d.Entry.Address, Name: d.Names[0], Delete: true})
		} else {
			a.auth.Users = append(a.auth.Users, resources.User{Address: d.Entry.Address, Name: d.Names[0], Delete: true})
		}
		a.node.Blocks = append(a.node.Blocks, b.orphanBlock(d.Entry))
	}
	return slices.Clone(b.nodes[first:])
}
