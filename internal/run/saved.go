package run

import (
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/review"
)

// SavePlan writes a plan that was made from these files and options.
func SavePlan(file string, plan review.Plan, files *config.Config, o Options) error {
	saved := review.Saved{
		Time: time.Now().UTC().Truncate(time.Second), Workspace: o.Workspace, Plan: plan, Inputs: review.NewInputs(files.Inputs()),
		Scope: review.Scope{Targets: o.Targets, RecreateEmpty: o.RecreateEmpty, Prune: o.Prune, NoDisruption: o.NoDisruption},
	}
	return saved.Write(file)
}

// withSavedPlan checks that the plan was made from the same files and variables, and returns the options that it was made with.
func withSavedPlan(files *config.Config, o Options) (Options, error) {
	saved, err := review.Read(o.PlanFile)
	if err != nil {
		return o, err
	}
	if saved.Workspace != o.Workspace {
		return o, change.InvalidPlan.Errorf(change.Refused, "the plan is for the workspace %s, and this run for %s: give "+hint.Workspace+" %[1]s",
			saved.Workspace, o.Workspace)
	}
	scope := saved.Scope
	differs := func(given, planned []string) bool {
		return len(given) > 0 && !slices.Equal(slices.Sorted(slices.Values(given)), slices.Sorted(slices.Values(planned)))
	}
	if differs(o.Targets, scope.Targets) || differs(o.RecreateEmpty, scope.RecreateEmpty) || (o.Prune && !scope.Prune) {
		return o, change.InvalidPlan.Errorf(change.Refused, "the plan was made with another "+hint.Target+", "+hint.Prune+" or "+hint.RecreateEmpty+
			": leave those out, since a saved plan brings its own")
	}
	differences, related := saved.Inputs.Differences(files.Inputs())
	switch list := "  - " + review.List(differences, "\n  - "); {
	case !related:
		return o, change.InvalidPlan.Errorf(change.Refused, "the plan in %s was made from other files, with none of these blocks:\n%s\n"+
			"Name the files that it was made from", o.PlanFile, list)
	case len(differences) > 0:
		return o, change.OutdatedPlan.Errorf(change.Refused, "the files or the variables have changed since the plan was saved, at %s:\n%s\n"+
			"Use the same files and variables as then, or save a new plan with `"+hint.SavePlan+"`", saved.Time.Format(time.RFC3339), list)
	}
	o.Targets, o.RecreateEmpty, o.Prune, o.NoDisruption = scope.Targets, scope.RecreateEmpty, scope.Prune, o.NoDisruption || scope.NoDisruption
	o.Approved = &saved.Plan
	return o, nil
}
