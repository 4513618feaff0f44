package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/secret"
)

type fmtDocument struct {
	Format int           `json:"format"`
	Files  []unformatted `json:"files"`
	Error  string        `json:"error,omitempty"`
}

type unformatted struct {
	Path string `json:"path"`
	Diff string `json:"diff,omitempty"`
}

func (a *app) fmtCommand() *cobra.Command {
	var check, diff bool
	cmd := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Rewrite the files in the canonical style",
		Long: `Rewrite the files in the canonical style, and list those that changed. This
includes *.vars.hcl files, but no subdirectories.

In a file that may hold a secret, --diff hides all strings.`,
		Example: `  etcdform fmt
  etcdform fmt --check --diff prod staging`,
		ValidArgsFunction: completePaths,
		RunE: func(_ *cobra.Command, paths []string) error {
			files, err := formatAll(orHere(paths), !check && !diff, diff)
			if err := errors.Join(err, a.showUnformatted(files, err)); err != nil {
				return err
			}
			if check && len(files) > 0 {
				return exitCode(exitFailure)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing; exit with 1 if a file would change")
	cmd.Flags().BoolVar(&diff, "diff", false, "write nothing; show what would change")
	return cmd
}

func (a *app) showUnformatted(files []unformatted, err error) error {
	if a.json {
		document := fmtDocument{Format: etcdform.Format, Files: append([]unformatted{}, files...)}
		if err != nil {
			document.Error = err.Error()
		}
		return a.document(document)
	}
	for _, file := range files {
		if file.Diff == "" {
			fmt.Fprintln(a.stdout, file.Path)
		}
		a.printer().Diff(file.Diff)
	}
	return nil
}

// formatAll returns the files that were not in the canonical style. A syntax
// error in one does not keep the others from being formatted.
func formatAll(paths []string, write, diff bool) (files []unformatted, err error) {
	names, err := hclFiles(paths)
	if err != nil {
		return nil, err
	}
	var mistakes []string
	for _, name := range names {
		before, err := os.ReadFile(name)
		if err != nil {
			return files, err
		}
		after, err := lang.Format(name, before)
		if err != nil {
			mistakes = append(mistakes, strings.TrimSpace(err.Error()))
			continue
		}
		if bytes.Equal(before, after) {
			continue
		}
		file := unformatted{Path: name}
		if diff {
			file.Diff = formatDiff(name, before, after)
		}
		// Writing in place keeps the owner, the mode and any links.
		if write {
			if err := os.WriteFile(name, after, 0o600); err != nil {
				return files, err
			}
		}
		files = append(files, file)
	}
	if len(mistakes) > 0 {
		return files, &etcdform.ConfigError{Text: strings.Join(mistakes, "\n\n")}
	}
	return files, nil
}

// hclFiles returns the files that paths stand for. Unlike lang.Load, it includes var files.
func hclFiles(paths []string) (names []string, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() {
			names = append(names, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) != ".hcl" || strings.ContainsAny(entry.Name()[:1], ".#~") {
				continue
			}
			name := filepath.Join(path, entry.Name())
			if info, err := os.Stat(name); err != nil || info.Mode().IsRegular() {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("there are no *.hcl files in %s", strings.Join(paths, ", "))
	}
	return names, nil
}

// formatDiff shows what formatting changes. fmt evaluates nothing and so cannot
// tell which strings are secrets: in a file that may hold one, it hides them all.
// Formatting never changes a string, so nothing of interest is lost.
func formatDiff(name string, before, after []byte) string {
	if !utf8.Valid(before) {
		return ""
	}
	lower := bytes.ToLower(before)
	namesSecret := bytes.Contains(lower, []byte("password")) || bytes.Contains(lower, []byte("sensitive"))
	hasURLLogin := secret.HideURLLogins(string(before)) != string(before)
	if strings.HasSuffix(name, ".vars.hcl") || namesSecret || hasURLLogin {
		before, after = hideStrings(before), hideStrings(after)
	}
	return udiff.Unified(name, name, string(before), string(after))
}

// hideStrings leaves only the labels of blocks.
func hideStrings(src []byte) (hidden []byte) {
	tokens, _ := hclsyntax.LexConfig(src, "", hcl.InitialPos)
	end, lineStart := 0, 0
	for i, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenNewline:
			lineStart = i + 1
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
			if i == lineStart+2 && tokens[lineStart].Type == hclsyntax.TokenIdent {
				continue
			}
			hidden = append(append(hidden, src[end:token.Range.Start.Byte]...), "..."...)
			end = token.Range.Start.Byte + len(bytes.TrimRight(token.Bytes, "\r\n"))
		}
	}
	return append(hidden, src[end:]...)
}
