package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([.-].*)?$`)

// thirdPartyLicenses collects the terms of the modules that are linked in, most of which ask to travel with a binary.
// A text that several share appears once.
func thirdPartyLicenses(p platform) ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}{{"\t"}}{{.Dir}}{{end}}{{end}}`
	out, err := output(p.goCommand("list", "-buildvcs=false", "-deps", "-f", format, mainPackage))
	if err != nil {
		return nil, err
	}
	var texts []string
	users := map[string][]string{}
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(out)))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		found, err := licensesIn(dir)
		if err != nil {
			return nil, fmt.Errorf("the license of %s: %w", module, err)
		}
		for _, text := range found {
			if users[text] == nil {
				texts = append(texts, text)
			}
			users[text] = append(users[text], module)
		}
	}

	all := bytes.NewBufferString("etcdform contains these Go modules, whose sources are at their paths, and Go's standard library,\n" +
		"which has the license of golang.org/x/sys.\n")
	rule := strings.Repeat("=", 80)
	for _, text := range texts {
		fmt.Fprintf(all, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, strings.Join(users[text], "\n"), text)
	}
	return all.Bytes(), nil
}

func licensesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var texts []string
	for _, entry := range entries {
		if entry.IsDir() || !licenseName.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		texts = append(texts, strings.Trim(string(text), "\n"))
	}
	if len(texts) == 0 {
		return nil, fmt.Errorf("%s has no such file", dir)
	}
	return texts, nil
}
