package service

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/spec"
)

// checkStart refuses a start or a restart that the host would fail.
func (o *observation) checkStart(ctx context.Context) error {
	notes, err := o.member.CheckStart(ctx, o.desired.Service, member.StartOptions{Changes: slices.Concat(o.changes, o.define)})
	o.notes = append(o.notes, notes...)
	settings := o.member.Spec.Settings
	urls := settings.URLs("initial_advertise_peer_urls")
	for _, peer := range spec.InitialCluster(settings) {
		urls = append(urls, peer.PeerURLs...)
	}
	// The other members' machines may be yet to come, and a container may have names that its host lacks.
	if o.member.Manager.Properties().Isolation == nil {
		if unknown := preflight.CheckNames(ctx, o.member.Machine, urls...); unknown != nil {
			o.notes.Addf(change.Warning, "%v", unknown)
		}
	}
	return err
}
