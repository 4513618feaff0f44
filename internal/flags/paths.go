package flags

import (
	"slices"
	"strings"
)

// A Path is a file or directory on the host that a setting names.
type Path struct {
	Setting, Path       string
	Directory, Writable bool
}

// Paths returns every path that the settings name, ordered by setting.
func (s Settings) Paths() []Path {
	var paths []Path
	for _, name := range s.Set() {
		switch def := row(name); {
		case def.kind == kindFile:
			paths = append(paths, Path{Setting: name, Path: s.Text(name)})
		case def.kind == kindDirectory:
			paths = append(paths, Path{Setting: name, Path: s.Text(name), Directory: true, Writable: true})
		case def.kind == kindAuthToken:
			for _, option := range s.List(name) {
				if key, file, _ := strings.Cut(option, "="); key == "pub-key" || key == "priv-key" {
					paths = append(paths, Path{Setting: name, Path: file})
				}
			}
		case name == "log_outputs" || name == "log_output":
			for _, file := range logFiles(s.List(name)) {
				paths = append(paths, Path{Setting: name, Path: file, Writable: true})
			}
		}
	}
	return paths
}

// SoleLogFile returns the file that etcd logs to when it logs to no stream, or "".
func (s Settings) SoleLogFile() string {
	outputs := slices.Concat(s.List("log_outputs"), s.List("log_output"))
	if files := logFiles(outputs); len(files) > 0 && !slices.ContainsFunc(outputs, isLogStream) {
		return files[0]
	}
	return ""
}

func isLogStream(output string) bool {
	return output == "default" || output == "stdout" || output == "stderr"
}

func logFiles(outputs []string) []string {
	return slices.DeleteFunc(slices.Clone(outputs), func(output string) bool {
		return isLogStream(output) || output == "systemd/journal"
	})
}
