// Package hint lets a message name an operation or an option without knowing who will read it. The message holds one
// of these constants, and is spelled for the command line or for Go when it leaves the root package.
package hint

import "strings"

// mark is a private-use character, which no message has by itself.
const mark = "\ue000"

// The operations and options that messages name.
const (
	Apply      = mark + "apply" + mark
	Plan       = mark + "plan" + mark
	Destroy    = mark + "destroy" + mark
	Save       = mark + "save" + mark
	Restore    = mark + "restore" + mark
	Push       = mark + "push" + mark
	List       = mark + "list" + mark
	Defrag     = mark + "defrag" + mark
	Ctl        = mark + "ctl" + mark
	Unlock     = mark + "unlock" + mark
	Import     = mark + "import" + mark
	RestartAll = mark + "restart-all" + mark
	Replace    = mark + "replace" + mark
	Resume     = mark + "resume" + mark
	Status     = mark + "status" + mark
	Logs       = mark + "logs" + mark
	Doctor     = mark + "doctor" + mark
	Watch      = mark + "watch" + mark
	Validate   = mark + "validate" + mark

	Host          = mark + "host" + mark
	Name          = mark + "name" + mark
	Out           = mark + "out" + mark
	Cluster       = mark + "cluster" + mark
	File          = mark + "file" + mark
	ID            = mark + "id" + mark
	Latest        = mark + "latest" + mark
	Identity      = mark + "identity" + mark
	FromMember    = mark + "from-member" + mark
	DeleteData    = mark + "delete-data" + mark
	LockTimeout   = mark + "lock-timeout" + mark
	Prune         = mark + "prune" + mark
	NoDisruption  = mark + "no-disruption" + mark
	SavePlan      = mark + "save-plan" + mark
	RecreateEmpty = mark + "recreate-empty" + mark
	Root          = mark + "root" + mark
	Target        = mark + "target" + mark
	Var           = mark + "var" + mark
	VarFile       = mark + "var-file" + mark
	Workspace     = mark + "workspace" + mark
	Yes           = mark + "yes" + mark
	Revision      = mark + "revision" + mark
	Allow         = mark + "allow" + mark
)

var spellings = []struct{ hint, commandLine, inGo string }{
	{Apply, "etcdform apply", "Config.Apply"},
	{Plan, "etcdform plan", "Config.Plan"},
	{Destroy, "etcdform destroy", "Config.Destroy"},
	{Save, "etcdform snapshot save", "Config.SaveSnapshot"},
	{Restore, "etcdform snapshot restore", "Config.Restore"},
	{Push, "etcdform snapshot push", "Config.PushSnapshot"},
	{List, "etcdform snapshot list", "Config.ListSnapshots"},
	{Defrag, "etcdform defrag", "Config.Defrag"},
	{Ctl, "etcdform ctl", "Config.Ctl"},
	{Unlock, "etcdform unlock", "Config.Unlock"},
	{Import, "etcdform import --out imported.hcl", "Config.Import"},
	{Host, "--host", "ImportOptions.Hosts"},
	{Name, "--name", "ImportOptions.Name"},
	{Out, "--out", "ImportOptions.Out"},
	{RestartAll, "etcdform member restart", "Config.RestartMember with no name"},
	{Replace, "etcdform member replace --name", "Config.ReplaceMember with the name"},
	{Resume, "etcdform member resume --name", "Config.ResumeMember with the name"},
	{Status, "etcdform status", "Config.Status"},
	{Logs, "etcdform logs --name", "the log of the member"},
	{Doctor, "etcdform doctor", "Config.Doctor"},
	{Watch, "etcdform watch", "Config.Watch"},
	{Validate, "etcdform validate", "Config.Validate"},
	{Revision, "--revision", "SnapshotChoice.Revision"},
	{Allow, "--allow", "WatchOptions.Allow"},
	{Cluster, "--cluster", "ClusterOptions.Cluster"},
	{File, "--file", "file"},
	{ID, "--id", "SnapshotChoice.ID"},
	{Latest, "--latest", "SnapshotChoice.Latest"},
	{Identity, "--identity", "SnapshotChoice.IdentityFiles"},
	{FromMember, "--from-member", "SnapshotChoice.Member"},
	{DeleteData, "--delete-data", "DestroyOptions.DeleteData"},
	{LockTimeout, "--lock-timeout", "Options.LockTimeout"},
	{Prune, "--prune", "ApplyOptions.Prune"},
	{NoDisruption, "--no-disruption", "ApplyOptions.NoDisruption"},
	{SavePlan, "etcdform plan --out FILE", "Config.SavePlan"},
	{RecreateEmpty, "--recreate-empty", "ApplyOptions.RecreateEmpty"},
	{Root, "--root", "Options.Root"},
	{Target, "--target", "Targets"},
	{Var, "--var", "Options.Vars"},
	{VarFile, "--var-file", "Options.VarFiles"},
	{Workspace, "--workspace", "Options.Workspace"},
	{Yes, "--yes", "ApplyOptions.Confirmed"},
}

// Speller returns the function that spells the hints in a text.
func Speller(commandLine bool) func(string) string {
	var pairs []string
	for _, s := range spellings {
		if commandLine {
			pairs = append(pairs, s.hint, s.commandLine)
		} else {
			pairs = append(pairs, s.hint, s.inGo)
		}
	}
	return strings.NewReplacer(pairs...).Replace
}
