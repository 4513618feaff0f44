package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/host"
)

// Membership is what a member would take Raft's voters to be after its next start, as far as that can differ from the
// member list. It differs once a learner's peer URL has been updated: older releases then list the learner as a voter
// without making it one, and 3.6 skips its promotion whenever it replays that part of the log.
type Membership struct {
	// Learners were never promoted, according to the member's Raft snapshot and the log after it.
	Learners []uint64
	// Updated were updated as learners since that snapshot, whether or not they are still members.
	Updated []uint64
	// Joined became voters or learners since that snapshot, or were learners in it.
	Joined []uint64
}

// A change is an entry of the log that adds, updates or promotes a member. etcd writes its details as JSON.
type change struct {
	ID        uint64 `json:"id"`
	Name      string `json:"name"`
	IsLearner bool   `json:"isLearner"`
	IsPromote bool   `json:"isPromote"`

	file           string
	offset, length int64
}

// mayUpdate is also true of a voter that was added by hand.
func (c change) mayUpdate() bool { return c.Name == "" && !c.IsLearner && !c.IsPromote }

// SnapshotIndex is the entry that a start replays the log from.
func (f Files) SnapshotIndex(ctx context.Context) (uint64, error) {
	_, indexes, err := f.numbered(ctx, path.Join(f.DataDir, "member/snap"), ".snap")
	return slices.Max(append(indexes, 0)), err
}

// Membership reads the newest Raft snapshot and the log after it.
func (f Files) Membership(ctx context.Context) (Membership, error) {
	snapshot, err := f.newestSnapshot(ctx)
	if err != nil {
		return Membership{}, err
	}
	changes, err := f.changes(ctx, snapshot.GetIndex())
	if err != nil {
		return Membership{}, err
	}
	learners := snapshot.GetConfState().GetLearners()
	if len(learners) == 0 && !slices.ContainsFunc(changes, change.mayUpdate) {
		return Membership{}, nil
	}
	var replayed []change
	for _, c := range changes {
		index, err := f.indexOf(ctx, c)
		if err != nil {
			return Membership{}, err
		} else if index > snapshot.GetIndex() {
			replayed = append(replayed, c)
		}
	}
	return replay(learners, replayed), nil
}

func replay(learners []uint64, changes []change) Membership {
	m := Membership{Learners: slices.Clone(learners), Joined: slices.Clone(learners)}
	for _, c := range changes {
		switch {
		case c.IsLearner:
			m.Learners, m.Joined = append(m.Learners, c.ID), append(m.Joined, c.ID)
		case c.IsPromote:
			m.Learners = slices.DeleteFunc(m.Learners, func(id uint64) bool { return id == c.ID })
		case slices.Contains(m.Learners, c.ID):
			m.Updated = append(m.Updated, c.ID)
		}
	}
	return m
}

// newestSnapshot is nil for a member that has taken none.
func (f Files) newestSnapshot(ctx context.Context) (*raftpb.SnapshotMetadata, error) {
	files, _, err := f.numbered(ctx, path.Join(f.DataDir, "member/snap"), ".snap")
	if len(files) == 0 {
		return nil, err
	}
	file := files[len(files)-1]
	content, err := f.Host.ReadFile(ctx, file)
	if err != nil {
		return nil, err
	}
	const dataField = 2
	var snapshot raftpb.Snapshot
	if err := proto.Unmarshal(bytesField(content, dataField), &snapshot); err != nil || snapshot.GetMetadata() == nil {
		return nil, fmt.Errorf("%s is not a Raft snapshot", file)
	}
	return snapshot.GetMetadata(), nil
}

// changes searches on the host, since a segment has 64 MB. It takes the segments that have entries after an index.
func (f Files) changes(ctx context.Context, after uint64) (changes []change, err error) {
	segments, first, err := f.numbered(ctx, f.WALDir, ".wal")
	if err != nil {
		return nil, err
	}
	for i, file := range segments {
		if i+1 < len(segments) && first[i+1] <= after {
			continue
		}
		// With -z, grep skips the zeros that etcd reserves, where it would otherwise hold them in memory as one line.
		out, err := f.Host.Run(ctx, "grep", "-abozE", `\{"id":[0-9]+,"peerURLs":[^}]*\}`, file)
		if exit, ok := errors.AsType[*host.ExitError](err); err != nil && (!ok || exit.Code != 1) {
			return nil, err
		}
		for line := range strings.SplitSeq(string(out), "\x00") {
			offset, text, _ := strings.Cut(line, ":")
			c := change{file: file, length: int64(len(text))}
			if c.offset, err = strconv.ParseInt(offset, 10, 64); err == nil && json.Unmarshal([]byte(text), &c) == nil {
				changes = append(changes, c)
			}
		}
	}
	return changes, nil
}

// indexOf returns zero where the text is not a membership change's, but a part of some key's value.
func (f Files) indexOf(ctx context.Context, c change) (uint64, error) {
	// The text ends its entry, which begins with a few numbers.
	const numbers = 64
	start := max(0, c.offset-numbers)
	window, err := f.readAt(ctx, c.file, start, c.offset-start+c.length)
	for i := range min(numbers, len(window)) {
		var entry raftpb.Entry
		var details raftpb.ConfChange
		if proto.Unmarshal(window[i:], &entry) == nil && entry.GetType() == raftpb.EntryConfChange &&
			proto.Unmarshal(entry.GetData(), &details) == nil && details.GetNodeId() == c.ID {
			return entry.GetIndex(), nil
		}
	}
	return 0, err
}
