package main

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A help is what a command prints for --help. Man pages are made from that, so they describe the very binary that
// they ship with, and it carries no code for them.
type help struct {
	description     []string
	usage, examples []string
	commands        []entry
	flags, global   []entry
}

type entry struct{ name, text string }

// wrapped starts a line that goes on with the entry above. No flag is indented so far.
const wrapped = "        "

var entryLine = regexp.MustCompile(`^ +(-\S.*?) {2,}(\S.*)$|^  (\w\S*) +(\S.*)$`)

// parseHelp fails on a line that it has no place for, so that none goes missing from a page.
func parseHelp(text string) (help, error) {
	description, rest, found := strings.Cut(text, "\nUsage:\n")
	if !found {
		return help{}, fmt.Errorf("no usage in %q", text)
	}
	h := help{description: strings.Split(strings.TrimSpace(description), "\n")}
	lists := map[string]*[]entry{"Available Commands:": &h.commands, "Flags:": &h.flags, "Global Flags:": &h.global}
	section := "Usage:"
	for line := range strings.SplitSeq(rest, "\n") {
		indented := strings.HasPrefix(line, " ")
		switch match := entryLine.FindStringSubmatch(line); {
		case line == "", strings.HasPrefix(line, `Use "`):
		case line == "Examples:", lists[line] != nil:
			section = line
		case indented && section == "Usage:":
			h.usage = append(h.usage, strings.TrimSpace(line))
		case indented && section == "Examples:":
			h.examples = append(h.examples, line)
		case strings.HasPrefix(line, wrapped) && len(*lists[section]) > 0:
			entries := *lists[section]
			entries[len(entries)-1].text += " " + strings.TrimSpace(line)
		case match != nil:
			*lists[section] = append(*lists[section], entry{match[1] + match[3], match[2] + match[4]})
		default:
			return help{}, fmt.Errorf("unexpected line %q", line)
		}
	}
	h.commands = slices.DeleteFunc(h.commands, func(e entry) bool { return e.name == "help" })
	return h, nil
}

// addManPages adds the pages of a command, such as {"etcdform", "snapshot"}, and of all that are under it.
func (t tree) addManPages(r release, command []string, summary string) error {
	text, err := r.etcdform(slices.Concat(command[1:], []string{"--help"})...)
	if err != nil {
		return err
	}
	h, err := parseHelp(string(text))
	if err != nil {
		return fmt.Errorf("%s --help: %w", strings.Join(command, " "), err)
	}
	t["man/man1/"+strings.Join(command, "-")+".1"] = file{manPage(r, command, summary, h), 0o644}
	for _, sub := range h.commands {
		if err := t.addManPages(r, slices.Concat(command, []string{sub.name}), sub.text); err != nil {
			return err
		}
	}
	return nil
}

func manPage(r release, command []string, summary string, h help) []byte {
	var p page
	name := strings.Join(command, "-")
	fmt.Fprintf(&p, ".TH %s 1 %s etcdform \"User Commands\"\n.nh\n.ad l\n", roff(strings.ToUpper(name)), r.time.Format(time.DateOnly))
	fmt.Fprintf(&p, ".SH NAME\n%s \\- %s\n", roff(name), roff(summary))
	p.verbatim("SYNOPSIS", h.usage)
	p.prose("DESCRIPTION", h.description)
	var commands []entry
	for _, sub := range h.commands {
		commands = append(commands, entry{name + "-" + sub.name + "(1)", sub.text})
	}
	p.list("COMMANDS", commands)
	p.list("OPTIONS", h.flags)
	p.list("INHERITED OPTIONS", h.global)
	p.verbatim("EXAMPLES", h.examples)
	p.WriteString(".SH SEE ALSO\n")
	if len(command) > 1 {
		p.WriteString(".BR etcdform (1)\n.PP\n")
	}
	p.WriteString("The manual is in /usr/share/doc/etcdform/docs, or in docs of the release's archive.\n" +
		"There, tutorial.md is the place to start, and reference/commands.md has the exit codes.\n")
	return p.Bytes()
}

// A page is roff in the making. It omits a section that would be empty.
type page struct{ bytes.Buffer }

func (p *page) verbatim(title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintf(p, ".SH %s\n.nf\n", title)
	for _, line := range lines {
		fmt.Fprintln(p, roff(strings.TrimPrefix(line, "  ")))
	}
	p.WriteString(".fi\n")
}

// prose fills paragraphs, and keeps indented lines as they are.
func (p *page) prose(title string, lines []string) {
	fmt.Fprintf(p, ".SH %s\n", title)
	for _, line := range lines {
		switch text := strings.TrimSpace(line); {
		case text == "":
			p.WriteString(".PP\n")
		case line[0] == ' ' || line[0] == '\t':
			fmt.Fprintf(p, ".RS 4\n%s\n.RE\n", roff(text))
		default:
			fmt.Fprintln(p, roff(text))
		}
	}
}

func (p *page) list(title string, entries []entry) {
	if len(entries) > 0 {
		fmt.Fprintf(p, ".SH %s\n", title)
	}
	for _, e := range entries {
		fmt.Fprintf(p, ".TP\n\\fB%s\\fR\n%s\n", roff(e.name), roff(e.text))
	}
}

// Some formatters turn these into typographic signs, which a shell does not take.
var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`)

// roff escapes one line of text.
func roff(text string) string {
	if text = roffEscapes.Replace(text); strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}
