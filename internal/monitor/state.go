// Package monitor shows what a watch knows: as Prometheus metrics, and as a page. It does no work of its own, and all
// text that it gets is without secrets.
package monitor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/status"
)

// State is all that is shown. Its slices are replaced, never edited.
type State struct {
	Version  string
	Interval time.Duration
	// Checked is when the last check of the clusters ended, well or not. Before the first it is the start.
	Checked time.Time
	// BrokenFiles says why the last good files are in use, and OutdatedFiles why nothing is changed.
	BrokenFiles, OutdatedFiles string

	Clusters []Cluster
	// Pending are the changes that are needed and were not made. Recent are the last changes made, newest first.
	Pending, Recent []Change
	// Made counts the changes by kind.
	Made  map[string]int
	Tasks map[TaskID]Task
	// Logs are by the address of a store.
	Logs map[string]Log
}

// Cluster is the last check of one cluster.
type Cluster struct {
	Name     string
	Healthy  bool
	Members  []Member
	Findings []status.Finding
	Expiries []Expiry
	Stores   []Store
}

// Member is one etcd server.
type Member struct {
	Name, Host, Version, Role, Health string
	Database                          status.Database
	// Sizes are those of its database, oldest first.
	Sizes []status.Size
}

// An Expiry is the end of a certificate or a CA.
type Expiry struct {
	// Kind is member, client or ca.
	Kind, Name string
	Time       time.Time
}

// Store is an etcd_backup_store.
type Store struct {
	Address  string
	Interval time.Duration
	// Newest is zero without a proven backup.
	Newest time.Time
	Sizes  []status.Size
}

// A Change has no diff, and so no key's value. Kind is empty for a block that waits for something else.
type Change struct {
	Time                   time.Time
	Address, Kind, Summary string
}

// A TaskID names one of the loops of a watch. Subject is an address, or empty.
type TaskID struct{ Name, Subject string }

// Task is the result of one of those loops.
type Task struct {
	LastSuccess time.Time
	// Error is empty unless its last run failed.
	Error string
}

// Log is the change log of one store.
type Log struct {
	// Complete is the moment up to which the store has every change. Until that is known, it has the time of the start.
	Complete snapshot.Moment
	// StandingBy is true while another watch writes it.
	StandingBy bool
	Gaps       int
}

// A Board holds the state, and is safe for concurrent use.
type Board struct {
	mu    sync.Mutex
	state State
}

// NewBoard starts the count of each kind of change at zero, or Prometheus would miss the first.
func NewBoard(version string, interval time.Duration, kinds []string) *Board {
	b := &Board{state: State{
		Version: version, Interval: interval, Checked: time.Now(), Made: map[string]int{}, Tasks: map[TaskID]Task{}, Logs: map[string]Log{},
	}}
	for _, kind := range kinds {
		b.state.Made[kind] = 0
	}
	return b
}

// Update changes the state.
func (b *Board) Update(change func(*State)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.state)
}

// Read returns a copy.
func (b *Board) Read() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.state
	s.Made, s.Tasks, s.Logs = maps.Clone(s.Made), maps.Clone(s.Tasks), maps.Clone(s.Logs)
	return s
}

const recentChanges, rememberedSizes = 20, 360

// Note counts a change that was made.
func (s *State) Note(c Change) {
	s.Made[c.Kind]++
	s.Recent = append([]Change{c}, s.Recent[:min(len(s.Recent), recentChanges-1)]...)
}

// SetClusters takes a new check, and carries the members' sizes over.
func (s *State) SetClusters(clusters []Cluster, now time.Time) {
	type key struct{ cluster, member string }
	earlier := map[key][]status.Size{}
	for _, c := range s.Clusters {
		for _, m := range c.Members {
			earlier[key{c.Name, m.Name}] = m.Sizes
		}
	}
	for _, c := range clusters {
		for i, m := range c.Members {
			sizes := earlier[key{c.Name, m.Name}]
			if m.Database.Size > 0 {
				sizes = slices.Concat(sizes[max(0, len(sizes)-rememberedSizes+1):], []status.Size{{Time: now, Bytes: m.Database.Size}})
			}
			c.Members[i].Sizes = sizes
		}
	}
	s.Clusters = clusters
}
