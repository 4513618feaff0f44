package cluster

import (
	"fmt"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/transport"
)

// phaseOf tells apart the restarts of one member in one plan. name is empty for the first, and why unless a phase is the reason.
func (o *observation) phaseOf(before planner.State, at int) (name, why string) {
	n := before.Instances[at]
	switch moves := o.tls().AllowPlaintext != nil && n.Stage < before.Stage; {
	case before.Rotation.Phase == planner.DropOld:
		return "new CAs only", "it trusts only the new CAs"
	case moves && before.Stage == transport.Prepared:
		return "", "it loads its certificates"
	case moves && before.Stage == transport.Mixed:
		return "https", "its clients may use https"
	case moves:
		return "https only", "it no longer takes http"
	case before.Rotation.Phase != planner.NoRotation && !n.TrustsNew:
		return "", "it trusts the old and the new CAs"
	case (o.state.Revocation.Pending || len(o.history.revoked()) > 0) && !o.instances[at].member.CurrentSettings.Has("client_crl_file"):
		return "", "it starts to check the list of revoked certificates"
	}
	return "", ""
}

// describePhaseStep is changeFor for the steps of rotations, revocations and downgrades.
func (o *observation) describePhaseStep(c *change.Change, before planner.State, step planner.Step) {
	rotates := func(subject, summary string) { c.Kind, c.Subject, c.Summary = change.RotateCA, subject, summary }
	switch step.Kind {
	case planner.ReissueClients:
		var addresses []string
		for _, client := range o.cluster.Clients {
			addresses = append(addresses, client.Address)
		}
		rotates("clients", "give both CAs, and certificates from the new one, to "+strings.Join(addresses, ", "))
	case planner.ReissueMembers:
		rotates("members", "give the members certificates from the new CAs")
	case planner.DropOldCA:
		rotates("trust", "take the old CAs out of the members' files")
		c.Irreversible = true
	case planner.FinishRotation:
		rotates("keys", fmt.Sprintf("delete the old keys, which ends the rotation to generation %d", o.rotation.generation))
	case planner.RestartAll:
		c.Kind, c.Summary = change.Restart, "restart "+c.Subject+" together, since the old certificates have expired (the cluster pauses meanwhile)"
	case planner.Revoke:
		c.Kind, c.Subject = change.Revoke, o.revocation.blocks()
		c.Summary = "revoke the certificates that " + c.Subject + " had so far"
	case planner.EnableDowngrade:
		c.Kind, c.Summary = change.Downgrade, "enable the downgrade from etcd "+before.Downgrade.From
	case planner.CancelDowngrade:
		c.Kind, c.Summary = change.CancelDowngrade, "cancel the downgrade"
	case planner.AwaitDowngrade:
		c.Kind, c.Subject, c.Summary = change.Wait, "conversion", "wait for every member to convert its data"
		if before.Downgrade.Complete {
			c.Subject, c.Summary = "downgrade", "wait for the cluster to end the downgrade"
		}
	}
}
