package lang

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/hint"
)

// This file warns of files and environment variables that look like input, and are not read.

var (
	// almostConfiguration matches the names that Terraform reads, and those that Windows makes of NAME.hcl.
	almostConfiguration = regexp.MustCompile(`(?i)^[^.#~].*\.(tf|tofu|hcl)(\.json|\.txt)?\s*$`)
	automaticVarFile    = regexp.MustCompile(`^(terraform\.tfvars|[^.#~].*\.auto\.(tfvars|vars\.hcl))(\.json)?$`)
)

// namesIn returns the paths of the files in a directory whose names match. It returns none if dir is no directory.
func (f *Files) namesIn(dir string, pattern *regexp.Regexp) (paths []string) {
	tree, err := f.Tree("", dir)
	if err != nil {
		return nil
	}
	entries, _ := fs.ReadDir(tree, ".") // an unreadable directory is an error elsewhere, if it matters
	for _, entry := range entries {
		if !entry.IsDir() && pattern.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func (f *Files) identities(paths []string) map[string]bool {
	set := map[string]bool{}
	for _, path := range paths {
		set[f.identity(filepath.Clean(path))] = true
	}
	return set
}

func (l *loader) warnOfUnreadConfiguration(o Options) {
	read := l.files.identities(slices.Concat(l.files.names, o.VarFiles))
	var unread []string
	for _, dir := range o.Paths {
		for _, path := range l.files.namesIn(filepath.Clean(dir), almostConfiguration) {
			if !read[l.files.identity(path)] && !isVarFile(path) {
				unread = append(unread, l.files.display(path))
			}
		}
	}
	if len(unread) > 0 {
		l.problems.add(warningAt(hcl.Range{}, "File not read",
			"Not read: %s. In a directory, etcdform reads only the files named *.hcl. If a file is meant for etcdform, "+
				"write it in HCL and rename it to NAME.hcl. If not, move it, or give the *.hcl files as paths in place of the directory.",
			strings.Join(unread, ", ")))
	}
}

// warnOfVarFilesAsPaths gives no error, since a shell's *.hcl names them all.
func (l *loader) warnOfVarFilesAsPaths(o Options) {
	read := l.files.identities(o.VarFiles)
	for _, path := range o.Paths {
		path = filepath.Clean(path)
		if info, err := l.files.stat(path); err == nil && !info.IsDir() && isVarFile(path) && !read[l.files.identity(path)] {
			l.problems.add(warningAt(hcl.Range{}, "Var file not read", "To use the values in it, give it as "+hint.VarFile+" %s.", l.files.display(path)))
		}
	}
}

// warnOfUnreadValues looks for values that were probably meant for the variables that nothing has set.
func (l *loader) warnOfUnreadValues(o Options, unset []*variable) {
	if len(unset) == 0 {
		return
	}
	for _, v := range unset {
		upper := strings.ToUpper(v.name)
		for _, name := range []string{"TF_VAR_" + v.name, environmentPrefix + upper} {
			if _, set := l.files.getenv(name); set && (name != environmentPrefix+upper || l.variables[upper] == nil) {
				l.problems.add(warningAt(hcl.Range{}, "Environment variable not read",
					"%s does not set var.%s. Set %s%[2]s instead, or unset %[1]s.", name, v.name, environmentPrefix))
			}
		}
	}
	read := l.files.identities(o.VarFiles)
	for _, dir := range sortedKeys(l.dirs) {
		for _, path := range l.files.namesIn(dir, automaticVarFile) {
			if names := l.files.mentionedIn(path, unset); len(names) > 0 && !read[l.files.identity(path)] {
				l.problems.add(unreadVarFile(l.files.display(path), names))
			}
		}
	}
}

func unreadVarFile(file string, variables []string) *hcl.Diagnostic {
	advice := "Add the option " + hint.VarFile + " " + file + "."
	if strings.HasSuffix(file, ".json") {
		advice = "Write its values as lines of NAME = VALUE in NAME.vars.hcl, and give that with " + hint.VarFile + "."
	}
	return warningAt(hcl.Range{}, "Var file not read",
		"etcdform reads no var file by itself, so %s does not set %s. %s", file, strings.Join(variables, ", "), advice)
}

// mentionedIn returns the variables that a file in HCL or JSON seems to set.
func (f *Files) mentionedIn(path string, variables []*variable) (names []string) {
	raw, _ := f.readRegular(path) // a file that cannot be read sets none
	text, _, problem := decode(path, raw)
	if problem != nil {
		text = raw
	}
	assigned := map[string]bool{}
	for _, match := range assignment.FindAllSubmatch(text, -1) {
		assigned[string(match[1])+string(match[2])] = true
	}
	for _, v := range variables {
		if assigned[v.name] {
			names = append(names, "var."+v.name)
		}
	}
	return names
}
