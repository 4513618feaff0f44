package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// awaitsTakeover is true until a member has served under etcdform.
func awaitsTakeover(n *instance) bool {
	return n.member.Former != nil && (n.member.RunsAsFormer() || !n.serves())
}

// refusedTakeovers says why members that another tool runs cannot be taken over. Members share the advice, so the
// first one stands for all that have the same.
func (o *observation) refusedTakeovers() error {
	refused := o.where(func(n *instance) bool { return n.member.Former != nil && n.member.Former.Refusal != nil })
	advisesImport := func(n *instance) bool { return strings.HasSuffix(n.member.Former.Refusal.Error(), member.ImportAdvice) }
	refused = slices.CompactFunc(refused, func(a, b *instance) bool { return advisesImport(a) && advisesImport(b) })
	return site.ForEach(refused, func(n *instance) error { return n.member.Former.Refusal })
}

// checkUnadopted lets a cluster without adopt take over a unit or a container of a member's own name only if the files
// describe all of it.
func (o *observation) checkUnadopted() error {
	for _, n := range o.where(func(n *instance) bool {
		return o.cluster.Spec.Adopt == "" && n.member.RunsAsFormer() && n.member.Former.Found != nil
	}) {
		current := n.member.CurrentSettings
		otherTLS := slices.ContainsFunc(spec.Sides[:], func(s spec.Side) bool {
			return s.BroughtBy(current) && !s.BroughtBy(n.member.Spec.Settings) && o.givenAuthority(s) == nil
		})
		if otherTLS || o.checkTransport(n, true) != nil || n.member.Omits(n.declared.Settings(o.state.Stage, n.member.Facts.Layout)) {
			return change.Refuse("member %s: another tool set up %s, with settings that the files leave out. %s",
				n.Label(), n.member.Former.Owner(), member.ImportAdvice)
		}
	}
	return nil
}

// checkTakenOver keeps a command away from the members that another tool still runs.
func (o *observation) checkTakenOver(concerns func(*instance) bool) error {
	foreign := o.where(func(n *instance) bool { return n.member.Former != nil && concerns(n) })
	if len(foreign) == 0 {
		return nil
	}
	n := foreign[0]
	return change.Refuse("member %s still belongs to %s: take it over with `"+hint.Apply+"` first", n.Label(), n.member.Former.Owner())
}

// takeoverNotes says once what all members that await a takeover have in common.
func (o *observation) takeoverNotes() (notes change.Notes) {
	if o.cluster.stepped {
		return nil
	}
	pending := o.where(func(n *instance) bool { return len(n.desired.differences) > 0 })
	var said []change.Note
	for _, n := range pending {
		for _, note := range n.desired.differences {
			if slices.Contains(said, note) {
				continue
			}
			said = append(said, note)
			var names []string
			for _, other := range pending {
				if slices.Contains(other.desired.differences, note) {
					names = append(names, other.name)
				}
			}
			if len(names) < len(pending) {
				note.Text = strings.Join(names, ", ") + ": " + note.Text
			}
			notes = append(notes, note)
		}
	}
	return notes
}

func (o *observation) takeOver(ctx context.Context, step planner.Step) error {
	n := o.instances[step.Instances[0]]
	options := member.TakeoverOptions{Wait: member.WaitOptions{GiveUpEarly: !o.state.Quorum}, Alone: len(o.instances) == 1 && len(o.listed) <= 1}
	undo := func() error { return nil }
	if o.state.Quorum {
		if err := o.checkPeersAreValid(ctx, n); err != nil {
			return err
		}
		var err error
		if options.Checks, undo, err = o.restartChecks(ctx, step); err != nil {
			return err
		}
	}
	err := n.member.TakeOver(ctx, n.desired.service(), options)
	if err == nil || change.ClassOf(err) == change.Waiting {
		// Where the others are too few, the next observation says so.
		return nil
	}
	if undoErr := undo(); undoErr != nil {
		err = fmt.Errorf("%w\n%s", err, undoErr.Error())
	} else if !n.serves() && o.cluster.noteFailure(n, err) {
		return nil
	}
	return fmt.Errorf("member %s: %w", n.Label(), err)
}
