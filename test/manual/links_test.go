package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func glob(t *testing.T, patterns ...string) (names []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(root(t)), pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		names = append(names, found...)
	}
	return names
}

func pageNames(t *testing.T) []string { return glob(t, "README.md", "docs/*.md", "docs/*/*.md") }

var notInAnchor = regexp.MustCompile(`[^\w -]`)

// anchor is the one that GitHub gives a heading.
func anchor(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinks(t *testing.T) {
	pages := map[string]Page{}
	for _, name := range pageNames(t) {
		pages[name] = Read(t, name)
	}
	linked := map[string]bool{}
	for name, page := range pages {
		for _, link := range page.links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			file, fragment, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			linked[target] = true
			if _, err := fs.Stat(os.DirFS(root(t)), target); err != nil {
				t.Errorf("%s links to %s: %v", name, link, err)
			} else if fragment != "" && !slices.ContainsFunc(pages[target].headings, func(h string) bool { return anchor(h) == fragment }) {
				t.Errorf("%s links to %s, and there is no such heading", name, link)
			}
		}
	}
	for _, example := range glob(t, "examples/*/*.hcl", "examples/*/*.yml") {
		if !linked[example] {
			t.Errorf("no page links to %s", example)
		}
	}
	for name := range pages {
		if name != "README.md" && !slices.Contains(pages["README.md"].links, name) {
			t.Errorf("the README does not link to %s", name)
		}
	}
}

func TestSourcesNamePagesThatExist(t *testing.T) {
	files, pages := os.DirFS(root(t)), pageNames(t)
	// A packaged unit names a page under /usr/share/doc/etcdform.
	mention := regexp.MustCompile(`(?:[ "]|etcdform/)(docs/[a-z/-]+\.md)`)
	for _, name := range glob(t, "*.go", "*/*.go", "*/*/*.go", "*/*/*/*.go", "packaging/*.service", "examples/*/*.*", "Makefile") {
		source, err := fs.ReadFile(files, name)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range mention.FindAllStringSubmatch(string(source), -1) {
			if !slices.Contains(pages, found[1]) {
				t.Errorf("%s names %s, which does not exist", name, found[1])
			}
		}
	}
}
