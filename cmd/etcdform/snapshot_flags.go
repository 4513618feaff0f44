package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

// snapshotFlags choose a cluster, and one of its snapshots.
type snapshotFlags struct {
	cluster string
	choice  etcdform.SnapshotChoice
	at      string
}

func (f *snapshotFlags) addFile(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&f.choice.File, "file", "", "the snapshot's `FILE` on this machine")
}

func (f *snapshotFlags) addChoice(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.choice.Latest, "latest", false, "take the newest snapshot in the stores and on the hosts, and the change log after it")
	cmd.Flags().StringVar(&f.choice.ID, "id", "", "take the snapshot with this `ID` from snapshot list")
	cmd.Flags().Int64Var(&f.choice.Revision, "revision", 0, "replay the change log up to revision `N`")
	cmd.Flags().StringVar(&f.at, "at", "", "replay the change log up to `TIME`, such as 2030-01-31T02:15:00Z")
	cmd.Flags().StringArrayVar(&f.choice.IdentityFiles, "identity", nil, "decrypt with age's private key in `FILE` (repeatable)")
}

// given returns the flags that choose a snapshot and are on the command line, even if empty.
func (f *snapshotFlags) given(cmd *cobra.Command) (names []string) {
	for _, name := range []string{"file", "latest", "id", "from-member", "revision", "at"} {
		if cmd.Flags().Changed(name) && (name != "latest" || f.choice.Latest) {
			names = append(names, "--"+name)
		}
	}
	return names
}

// resolve checks that exactly one snapshot is named.
func (f *snapshotFlags) resolve(cmd *cobra.Command, _ []string) (err error) {
	c := &f.choice
	given := f.given(cmd)
	moment := cmd.Flags().Changed("revision") || cmd.Flags().Changed("at")
	if moment {
		// These choose the backup that the replay starts from.
		given = slices.DeleteFunc(given, func(name string) bool { return name == "--latest" || name == "--id" })
	}
	switch {
	case len(given) > 1:
		return fmt.Errorf("%s each name a snapshot, and only one can be used", strings.Join(given, " and "))
	case moment:
		if err := f.resolveMoment(cmd); err != nil {
			return err
		}
	case c.Latest || cmp.Or(c.File, c.ID, c.Member) != "":
		// One snapshot is named.
	case cmd.Flags().Lookup("latest") == nil:
		return errors.New("name the snapshot with --file")
	case cmd.Flags().Lookup("from-member") != nil:
		return errors.New("name the snapshot with --file, --id or --latest, a moment with --revision or --at, or a survivor with --from-member")
	default:
		return errors.New("name the snapshot with --file, --id or --latest, or a moment with --revision or --at")
	}
	if c.File != "" {
		if c.File, err = filepath.Abs(c.File); err != nil {
			return err
		}
	}
	c.IdentityFiles, err = absolute(c.IdentityFiles)
	return err
}

// timeLayouts all have a zone: a wrong guess at one would restore to another hour.
var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05-0700", "2006-01-02T15:04Z07:00",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 UTC", "2006-01-02 15:04 UTC",
}

func (f *snapshotFlags) resolveMoment(cmd *cobra.Command) (err error) {
	if cmd.Flags().Changed("revision") {
		if f.choice.Revision < 1 {
			return errors.New("--revision must be 1 or more")
		}
		return nil
	}
	for _, layout := range timeLayouts {
		if f.choice.At, err = time.Parse(layout, f.at); err == nil {
			return nil
		}
	}
	return fmt.Errorf("--at %q is not a date and a time with a zone: write it as 2030-01-31T02:15:00Z, or as 2030-01-31T03:15:00+01:00", f.at)
}
