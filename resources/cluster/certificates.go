package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/transport"
	"github.com/etcdform/etcdform/providers"
)

const generationPrefix = "issued-"

// planCertificates decides the content of an instance's certificate files. Their
// changes follow once the service, and so its user, is known.
func (o *observation) planCertificates(ctx context.Context, n *instance) (func(providers.Service) ([]change.Change, error), error) {
	if n.desired.coming == nil {
		n.desired.coming = map[string][]byte{}
	}
	if !o.tls().Enabled {
		return func(providers.Service) ([]change.Change, error) { return nil, nil }, nil
	}
	var leaves [len(spec.Sides)]pki.Pair
	var trusted [len(spec.Sides)][]byte
	var group errgroup.Group
	for i, s := range spec.Sides {
		n.readInto(ctx, &group, n.desired.settings.Text(s.Prefix+"cert_file"), &leaves[i].Cert)
		n.readInto(ctx, &group, n.desired.settings.Text(s.Prefix+"key_file"), &leaves[i].Key)
		if s.BroughtBy(n.member.Spec.Settings) {
			n.readInto(ctx, &group, n.desired.settings.Text(s.Prefix+"trusted_ca_file"), &trusted[i])
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var reasons []string
	for i, s := range spec.Sides {
		if s.BroughtBy(n.member.Spec.Settings) {
			if err := o.checkBrought(n, i, leaves[i], trusted[i]); err != nil {
				return nil, err
			}
			continue
		}
		reason, err := o.renew(ctx, n, i, &leaves[i])
		if err != nil {
			return nil, err
		} else if reason != "" && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
		if err := o.checkNextCertificate(n, i); err != nil {
			return nil, err
		}
		trusted[i] = o.trusted(n, i)
		for setting, content := range map[string][]byte{"cert_file": leaves[i].Cert, "key_file": leaves[i].Key, "trusted_ca_file": trusted[i]} {
			n.desired.coming[n.desired.settings.Text(s.Prefix+setting)] = content
		}
	}
	n.desired.peer = peerFiles{leaves[spec.PeerSide].Cert, trusted[spec.PeerSide]}
	n.desired.renewing = len(reasons) > 0
	return func(s providers.Service) ([]change.Change, error) {
		return o.planFiles(ctx, n, s, leaves, trusted, reasons)
	}, nil
}

func (o *observation) checkBrought(n *instance, i int, leaf pki.Pair, trusted []byte) error {
	s := spec.Sides[i]
	file := n.desired.settings.Text(s.Prefix + "cert_file")
	if len(leaf.Cert) == 0 || len(leaf.Key) == 0 || len(trusted) == 0 {
		return nil // Rendering names the file that is missing.
	}
	if n.member.HasData && o.state.Exists() && n.trustsIssuedCA(s) && !bytes.Contains(trusted, bytes.TrimSpace(n.stored[i].Cert)) {
		return change.Refuse("%strusted_ca_file does not hold the CA that the members use, "+
			"so the members could not talk", s.Prefix)
	}
	if i == spec.ClientSide {
		// That bundle is for clients' certificates; the server's may have another issuer.
		trusted = nil
	}
	connects := i != spec.ClientSide && !n.desired.settings.Has("peer_client_cert_file")
	if err := pki.CheckMember(leaf, trusted, pki.Use{Address: n.declared.Address, Connects: connects}, time.Now()); err != nil {
		fault := fmt.Errorf("%scert_file %s cannot be used: %w", s.Prefix, file, err)
		if err := n.refuseIf(!pki.Tolerable(err) || !o.exists(), fault); err != nil {
			return err
		}
	}
	if ends := pki.ParseChain(leaf.Cert)[0].NotAfter; time.Until(ends) < o.tls().RenewBefore {
		n.desired.notes.Addf(change.Warning, "%s on %s expires on %s, and etcdform did not issue it: replace it with a new one",
			file, n.site.Name(), ends.Format(time.DateOnly))
	}
	return nil
}

// leafRequest takes the certificate that the member has so far, which may be empty.
func (o *observation) leafRequest(n *instance, ca *pki.Authority, current []byte) pki.Request {
	return pki.Request{CommonName: "etcd-" + n.name, SANs: o.names(n, ca, current), Validity: o.tls().Validity, RenewBefore: o.tls().RenewBefore}
}

// renew replaces a leaf that is due, and says why.
func (o *observation) renew(ctx context.Context, n *instance, i int, leaf *pki.Pair) (reason string, err error) {
	ca, now := o.authorities[i], time.Now()
	if r := o.rotation; r != nil {
		if len(leaf.Cert) == 0 && r.phase == planner.TrustBoth && r.old[i].Key == nil {
			// A member that has brought its certificate so far goes on with a copy.
			*leaf = n.leaves[i]
		}
		if ca = r.signer(n, i, leaf.Cert); ca.Key == nil {
			return "", n.keepUnsigned(i, *leaf)
		}
	} else if now.After(ca.Expiry()) && awaitsTakeover(n) {
		return "", change.Refuse("the %s CA expired on %s, and members cannot be taken over one at a time without a valid one",
			spec.Sides[i].Name, ca.Expiry().Format(time.DateOnly))
	} else if now.After(ca.Expiry()) {
		return "", change.Refuse("the %s CA expired on %s: set ca_generation = %d in tls, which replaces both CAs",
			spec.Sides[i].Name, ca.Expiry().Format(time.DateOnly), o.history.caGeneration()+1)
	}
	request := o.leafRequest(n, ca, leaf.Cert)
	if time.Until(ca.Expiry()) < o.tls().RenewBefore && o.rotation == nil {
		n.desired.notes.Addf(change.Warning, "the %s CA expires on %s, and every certificate with it: raise ca_generation before then",
			spec.Sides[i].Name, ca.Expiry().Format(time.DateOnly))
	}
	request.RSA = o.usesRSA(n, i, leaf.Cert)
	if i == spec.PeerSide {
		request.Sources = pki.SourcesOf(leaf.Cert)
	}
	reason = ca.Due(*leaf, request, now)
	if i == spec.PeerSide && ca.Key != nil && (reason != "" || o.routesMatter()) {
		// etcd accepts a peer only from an address that the peer's certificate names.
		sources, known := o.sourcesOf(ctx, n, request.SANs)
		sources = slices.DeleteFunc(sources, func(source string) bool { return !ca.Permits(source) })
		if at := slices.IndexFunc(sources, func(source string) bool { return !slices.Contains(request.Sources, source) }); at >= 0 {
			reason = cmp.Or(reason, "it connects to its peers from "+sources[at])
		}
		if known {
			request.Sources = sources
		}
	}
	_, keyFile := n.caPaths(spec.Sides[i])
	switch {
	case ca.Key == nil && reason != "":
		return "", change.Refuse("its %s certificate must be issued (%s), but no member that answers has the CA's key (%s), "+
			"and a cluster that exists never gets a new CA. Put the key back, or name it in tls", spec.Sides[i].Name, reason, keyFile)
	case ca.Key == nil:
		n.desired.notes.Addf(change.Warning, "no member that answers has the key of the %s CA (%s.key), so no certificate can be renewed: "+
			"put it back, or name it in tls", spec.Sides[i].Name, spec.Sides[i].CAFile)
	case reason != "":
		if err := o.checkIssue(n, ca, spec.Sides[i], request); err != nil {
			return "", err
		}
		*leaf, err = ca.Issue(request, now)
	}
	return reason, err
}

// checkIssue refuses a certificate that would be rejected. A cluster that exists must go on renewing, so there a fault
// that its members overlook is a warning.
func (o *observation) checkIssue(n *instance, ca *pki.Authority, side spec.Side, request pki.Request) error {
	if issuer := ca.Gap(); issuer != "" {
		n.desired.notes.Addf(change.Warning, "%sca_cert_file lacks the CA %q, so clients that trust only the root cannot verify the members: "+
			"add it to the file",
			side.Prefix, issuer)
	}
	err := ca.Check(request, time.Now())
	if err == nil {
		return nil
	}
	return n.refuseIf(!pki.Tolerable(err) || !o.exists(), fmt.Errorf("its %s certificate would be rejected: %w", side.Name, err))
}

// exists is also true in a restore, which must accept the certificates that the cluster has run with.
func (o *observation) exists() bool { return o.state.Exists() || o.restoring != nil }

// trusted returns the CAs that an instance is to check its callers against. A root in the client CA's file counts, as
// clients may have certificates from it. Peers have only those that etcdform issues.
func (o *observation) trusted(n *instance, i int) []byte {
	if r := o.rotation; r != nil {
		return r.bundle(i, r.phase)
	}
	ca := o.authorities[i]
	if ca.Above(ca.Cert) == "" {
		return ca.Cert
	}
	var current []byte
	if stored, _ := o.storedAuthority(i); stored.ID() == ca.ID() {
		current = stored.Cert
	}
	bundle := ca.Trusted(current, i == spec.ClientSide)
	if above := ca.Above(bundle); above != "" && above != ca.Above(current) {
		n.desired.notes.Addf(change.Warning, "ca_cert_file also holds %q, so the members will accept every client certificate under that CA. "+
			"If that is not meant, remove it from the file: clients that trust it still verify the members", above)
	}
	return bundle
}

// names are a member's SANs. They include an old address for as long as the member runs there.
func (o *observation) names(n *instance, ca *pki.Authority, current []byte) []string {
	names := append([]string{n.declared.Address}, o.tls().ExtraSANs...)
	if listen := net.ParseIP(n.declared.ListenAddress); listen != nil && !listen.IsUnspecified() {
		names = append(names, listen.String())
	}
	// The files did not ask for these, so the CA's name constraints may rule them out.
	for _, name := range []string{"localhost", "127.0.0.1", "::1"} {
		if (ca.Key != nil && ca.Permits(name)) || (slices.Contains(pki.NamesOf(current), name) && (o.rotation == nil || ca.Signed(current))) {
			names = append(names, name)
		}
	}
	urls := n.desired.settings.URLs("advertise_client_urls")
	if n.member.HasData && n.member.Exists() && o.restoring == nil {
		urls = append(slices.Clone(urls), n.peerURL())
	}
	for _, raw := range urls {
		if u, err := url.Parse(raw); err == nil && u.Hostname() != "" {
			names = append(names, u.Hostname())
		}
	}
	return names
}

func (o *observation) planFiles(
	ctx context.Context, n *instance, s providers.Service, leaves [len(spec.Sides)]pki.Pair, trusted [len(spec.Sides)][]byte, reasons []string,
) ([]change.Change, error) {
	if !slices.ContainsFunc(spec.Sides[:], func(s spec.Side) bool { return !s.BroughtBy(n.member.Spec.Settings) }) {
		return nil, nil
	}
	if n.member.State.Running && !n.member.RunsAsFormer() {
		// The keys stay with the process's user; a restart as another hands them over.
		s.User = n.member.Current.User
	}
	owner, err := n.member.Account(ctx, s)
	if err != nil {
		return nil, err
	}
	dir := spec.PKIDir(n.member.Facts.Layout, n.name)
	leafFiles := func(generation string) (items []converge.Item) {
		items = append(items, converge.Directory{Path: path.Join(dir, generation), Mode: 0o755})
		for i, side := range spec.Sides {
			if !side.BroughtBy(n.member.Spec.Settings) {
				items = append(items,
					converge.File{Path: path.Join(dir, generation, side.LeafFile+".crt"), Content: leaves[i].Cert, Mode: 0o644},
					converge.File{Path: path.Join(dir, generation, side.LeafFile+".key"), Content: leaves[i].Key, Mode: 0o600, Owner: owner})
			}
		}
		return items
	}
	var items []converge.Item
	for i, side := range spec.Sides {
		if side.BroughtBy(n.member.Spec.Settings) {
			continue
		}
		// The key goes first: a certificate without it would be a CA that cannot sign.
		ca := o.authorities[i]
		cert, key := n.caPaths(side)
		given := ca == o.tls().ClientCA || ca == o.tls().PeerCA
		// Until a rotation ends, the new key is only in rotation.json.
		if o.rotation == nil && !given && ca.Key != nil {
			items = append(items, converge.File{Path: key, Content: ca.Key, Mode: 0o600})
		}
		items = append(items, converge.File{Path: cert, Content: trusted[i], Mode: 0o644})
	}
	if len(reasons) == 0 {
		items = append(items, leafFiles(spec.CurrentLink)...)
	}
	changes, err := converge.All(ctx, n.site, items...)
	if err != nil || len(reasons)+len(changes) == 0 {
		return nil, err
	} else if len(reasons) == 0 {
		return append(owner.Plan(n.site), changes...), nil
	}
	issue := change.Change{
		Kind: change.IssueCertificate, Subject: dir,
		Summary: "renew certificates (" + strings.Join(reasons, ", ") + ")",
		Do: func(ctx context.Context) error {
			generation := generationPrefix + strings.ToLower(rand.Text()[:8])
			if err := converge.Apply(ctx, n.site, leafFiles(generation)...); err != nil {
				return err
			}
			return n.switchTo(ctx, dir, generation)
		},
	}
	neverRan := !n.member.HasData && !n.member.State.Running
	getsFirst := slices.Equal(reasons, []string{"missing"}) && (n.member.RunsAsFormer() || n.currentStage() == transport.Plain)
	if neverRan || getsFirst {
		// The plan shows one line, and not each of the CAs' files.
		issue.Summary = "issue certificates"
		for i := range changes {
			changes[i].Summary = ""
		}
	}
	return slices.Concat(owner.Plan(n.site), changes, []change.Change{issue}), nil
}

// switchTo moves the link, and removes every other generation.
func (n *instance) switchTo(ctx context.Context, dir, generation string) error {
	link := path.Join(dir, spec.CurrentLink)
	if info, err := n.site.Stat(ctx, link); err == nil && info.Mode.IsDir() {
		// A copy that followed links has left a directory, which no rename replaces.
		if err := n.site.Rename(ctx, link, path.Join(dir, generationPrefix+"copy")); err != nil {
			return err
		}
	}
	if err := n.site.Symlink(ctx, generation, link); err != nil {
		return err
	}
	return n.removeOtherGenerations(ctx, dir)
}
