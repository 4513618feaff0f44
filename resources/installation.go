package resources

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// Site is a machine together with what the files put on it. It decides which
// binaries and images a removal must leave alone.
type Site struct {
	*resolve.Machine
	// Installations are those that the files create, targeted or not.
	Installations []member.Declared
	// Members names the members that this run covers, and Deleted those of them
	// that the files remove.
	Members, Deleted []string
	// Covered are the addresses of the installations that this run covers.
	Covered []string
}

// Keep returns the programs and images that are still needed after this run.
func (s *Site) Keep(ctx context.Context, method string, destroying bool) ([]string, error) {
	leaving := s.Deleted
	if destroying {
		leaving = s.Members
	}
	keep, err := member.InUse(ctx, s.Machine, func(d *member.Description) bool { return slices.Contains(leaving, d.Service.Name) })
	if err != nil {
		return nil, err
	}
	for _, d := range s.Installations {
		if d.Method != method || (destroying && slices.Contains(s.Covered, d.Address)) {
			continue
		}
		found, there, err := s.Installer(method).Find(ctx, d.Installation)
		if err != nil {
			return nil, err
		} else if there {
			keep = append(keep, found.Program, found.Image)
		}
	}
	return keep, nil
}

// Uninstall returns the changes that remove installations which nothing needs.
func (s *Site) Uninstall(ctx context.Context, method string, destroying bool, all ...providers.Installation) (plan change.Plan, err error) {
	if len(all) == 0 {
		return plan, nil
	}
	keep, err := s.Keep(ctx, method, destroying)
	if err != nil {
		return plan, err
	}
	for _, want := range all {
		part, err := s.Installer(method).Uninstall(ctx, want, keep)
		if err != nil {
			return plan, err
		}
		plan.Changes, plan.Notes = append(plan.Changes, part.Changes...), append(plan.Notes, part.Notes...)
	}
	return plan, nil
}

// Installation is etcd_installation, etcd_installation_binary and
// etcd_installation_docker.
type Installation struct {
	member.Declared
	Site   *Site
	Delete bool
}

// Plan implements change.Resource.
func (i *Installation) Plan(ctx context.Context) change.Plan {
	if i.Delete {
		return i.own(i.Site.Uninstall(ctx, i.Method, false, i.Installation))
	}
	_, plan, err := i.Site.Installer(i.Method).Install(ctx, i.Installation)
	return i.own(plan, err)
}

// Destroy implements change.Resource.
func (i *Installation) Destroy(ctx context.Context, _ bool) change.Plan {
	return i.own(i.Site.Uninstall(ctx, i.Method, true, i.Installation))
}

func (i *Installation) own(part change.Plan, err error) (plan change.Plan) {
	if err != nil {
		plan.Fail(i.Address, err)
		return plan
	}
	plan.Add(i.Address, "", part.Changes...)
	plan.Adopt(i.Address, part.Notes...)
	return plan
}
