package main

import (
	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/bridge"
	"github.com/etcdform/etcdform/internal/report"
)

// isLocalTrial reports whether an apply created a cluster, and all that destroy
// would delete is on this machine. What is on other hosts is likely meant to last.
func isLocalTrial(config *etcdform.Config, result *etcdform.Result) bool {
	files, _ := bridge.Files(config)
	return len(files.Hosts) == 0 && report.CreatedCluster(result)
}

// removal returns the command that removes what apply made from paths. Values of --var may be secrets, and are left out.
func (a *app) removal(paths []string) string {
	command := a.commandLine("destroy --delete-data", paths)
	if len(a.vars) > 0 {
		command += "  # add the same --var flags"
	}
	return command
}
