package cluster

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"encoding/binary"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/site"
)

// identityFormat is that of a cluster which a release that knows only format 1 would harm: it would drop a CRL, bring back a CA,
// or wait for ever in a downgrade. The fields are the same, and any other cluster keeps format 1.
const identityFormat = 2

// identity is what an instance knows of its place in the cluster. It is written
// before the instance first starts, so no kill leaves data that nothing explains.
type identity struct {
	Format int `json:"format"`
	// Token is the token that the cluster was created with, which no other cluster has.
	Token string `json:"token"`
	// ID is the member that the instance's data belongs to.
	ID uint64 `json:"id,string"`
	// InitialCluster is the initial_cluster, until the instance has been seen to serve.
	InitialCluster string `json:"founders,omitempty"`
	// Restoring is the revision that a restore is going to, from when it stops the
	// members until they serve again.
	Restoring int64 `json:"restoring,omitempty"`
	// Roster has the peer URLs of the members that etcdform added. It tells a
	// member whose block and host are both gone from one added by hand.
	Roster []string `json:"roster"`
	// Drained keeps the member stopped.
	Drained bool `json:"drained,omitempty"`
}

func (n *instance) identityPath() string { return path.Join(n.dir(), "cluster.json") }

func (n *instance) readIdentity(ctx context.Context) error {
	text, err := n.site.ReadFile(ctx, n.identityPath())
	if err != nil {
		return host.UnlessAbsent(err)
	}
	err = json.Unmarshal(text, &n.identity)
	switch {
	case n.identity.Format > identityFormat:
		return newerFormat(n.identityPath(), n.identity.Format)
	case err != nil:
		return change.Refuse("%s is damaged: delete it, and apply writes it again from what the cluster says", n.identityPath())
	}
	n.format = n.identity.Format
	return nil
}

func newerFormat(file string, format int) error {
	return change.Refuse("%s is in format %d, which only a newer etcdform reads: use that version", file, format)
}

func (n *instance) storesOldFormat() bool {
	return n.member.HasData && n.identity.Format != identityFormat
}

// raiseFormat comes before whatever needs the newer format is written.
func (n *instance) raiseFormat(ctx context.Context) error {
	n.format = identityFormat
	if !n.storesOldFormat() {
		return nil
	}
	id := n.identity
	id.Format = identityFormat
	return n.writeIdentity(ctx, id)
}

// planFormat chooses the format of an instance's identity.
func (o *observation) planFormat(n *instance) []change.Change {
	if !o.history.binds() && o.rotation == nil && !o.opensPlaintext() {
		n.format = 1
		return nil
	}
	n.format = identityFormat
	if !n.storesOldFormat() {
		return nil
	}
	return []change.Change{{Do: n.raiseFormat}}
}

// identityFile leaves it to writeIdentity to begin or end a drain.
func (n *instance) identityFile(id identity) converge.File {
	id.Format, id.Drained = max(1, n.format), n.identity.Drained
	return converge.File{Path: n.identityPath(), Content: converge.JSON(id), Mode: 0o644}
}

func (n *instance) writeIdentity(ctx context.Context, id identity) error {
	n.identity = id
	return converge.Apply(ctx, n.site, n.identityFile(id))
}

// roster is the declared members, and the earlier ones that are still listed.
func (o *observation) roster() (urls []string) {
	for _, m := range o.cluster.Spec.Members {
		urls = append(urls, m.PeerURL(o.state.Stage.SecurePeers()))
	}
	for _, e := range o.state.Entries {
		if e.Ours {
			urls = append(urls, e.PeerURLs[:min(1, len(e.PeerURLs))]...)
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// addToRosters is for a member command, which unlike apply prepares no other member. Without it, a learner that a killed
// run leaves would seem to have been added by hand.
func (o *observation) addToRosters(ctx context.Context, peerURL string) error {
	if slices.ContainsFunc(o.instances, func(n *instance) bool { return n.votes() && slices.Contains(n.identity.Roster, peerURL) }) {
		return nil
	}
	return site.ForEach(o.where(func(n *instance) bool { return n.votes() && n.member.HasData }), func(n *instance) error {
		return n.writeIdentity(ctx, identity{Token: o.token, ID: n.memberID(), Roster: o.roster()})
	})
}

func newToken(cluster string) string { return cluster + "-" + strings.ToLower(rand.Text()) }

// initialMemberID is the ID that etcd gives an initial or restored member.
func initialMemberID(peerURL, token string) uint64 {
	sum := sha1.Sum([]byte(peerURL + token))
	return binary.BigEndian.Uint64(sum[:8])
}
