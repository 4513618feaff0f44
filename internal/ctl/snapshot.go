package ctl

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// reads are the commands of etcdctl that make sense on a snapshot. A write would seem to succeed, and be lost.
var reads = []string{
	"get", "lease list", "lease timetolive", "user get", "user list", "role get", "role list", "endpoint status", "endpoint hashkv",
}

// CheckReads refuses all but a command that only reads.
func CheckReads(args []string) error {
	// etcdctl's own flags may come first. Only -w and --write-out are of use there, and have a value.
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if (args[0] == "-w" || args[0] == "--write-out") && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	for words := 1; words <= min(2, len(args)); words++ {
		if slices.Contains(reads, strings.Join(args[:words], " ")) {
			return nil
		}
	}
	return change.Refuse("a snapshot can only be read, by one of these commands of etcdctl: %s", strings.Join(reads, ", "))
}
