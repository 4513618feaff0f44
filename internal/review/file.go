package review

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/localfs"
	"github.com/etcdform/etcdform/internal/textfile"
)

// Saved is a plan with all that it was made from.
type Saved struct {
	Time      time.Time `json:"time"`
	Workspace string    `json:"workspace"`
	Scope     Scope     `json:"scope"`
	Plan      Plan      `json:"plan"`
	Inputs    Inputs    `json:"inputs"`
}

// A Scope holds the options that decide what a plan covers.
type Scope struct {
	Targets       []string `json:"targets,omitempty"`
	RecreateEmpty []string `json:"recreate_empty,omitempty"`
	Prune         bool     `json:"prune,omitempty"`
	NoDisruption  bool     `json:"no_disruption,omitempty"`
}

const (
	format = 1
	// mark is the first key of every saved plan, and tells a damaged one from another kind of file.
	mark = `"etcdform_plan"`
)

type envelope struct {
	Format int `json:"etcdform_plan"`
	// Checksum is of Content without white space, so that a change of line endings is no damage.
	Checksum string          `json:"sha256"`
	Content  json.RawMessage `json:"content"`
}

func (e envelope) checksum() string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, e.Content) // it has been parsed or marshalled
	return fmt.Sprintf("%x", sha256.Sum256(compact.Bytes()))
}

func isPlan(data []byte) bool { return bytes.Contains(data[:min(len(data), 64)], []byte(mark)) }

// IsPlan reports whether a file is a saved plan, sound or not.
func IsPlan(file string) bool {
	data, err := readRegular(file)
	return err == nil && isPlan(data)
}

// CheckWritable refuses a path that holds anything but a saved plan, or that the next run would take for configuration.
func CheckWritable(file string) error {
	if filepath.Ext(file) == ".hcl" {
		return change.Refuse("%s would be read as a part of the configuration: give the plan another name, such as etcd.plan", file)
	}
	data, err := readRegular(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(file))
	case err == nil && len(data) > 0 && !isPlan(data):
		return change.Refuse("%s exists and is not a saved plan, so it is not overwritten: choose another name", file)
	}
	if err != nil {
		return change.Refuse("cannot save the plan: %w", err)
	}
	return nil
}

// readRegular does not open a FIFO or a device, which may block or never end.
func readRegular(file string) ([]byte, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	return textfile.Read(file)
}

// Write replaces file atomically.
func (s *Saved) Write(file string) error {
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	e := envelope{Format: format, Content: content}
	e.Checksum = e.checksum()
	temporary := filepath.Join(filepath.Dir(file), ".etcdform-plan-"+rand.Text())
	mode := fs.FileMode(0o666)
	if len(s.Inputs.Secrets) > 0 {
		mode = 0o600
	}
	err = localfs.Replace(file, temporary, mode, func(f *os.File) error {
		encoder := json.NewEncoder(f)
		encoder.SetIndent("", "  ")
		return encoder.Encode(e)
	})
	if err != nil {
		return fmt.Errorf("save the plan in %s: %w", file, err)
	}
	return nil
}

// Read verifies a saved plan.
func Read(file string) (*Saved, error) {
	invalid := func(format string, args ...any) (*Saved, error) {
		return nil, change.InvalidPlan.Errorf(change.Refused, "%s. Make a new one with `"+hint.SavePlan+"`", fmt.Sprintf(format, args...))
	}
	data, err := readRegular(file)
	switch {
	case err != nil:
		return invalid("cannot read the saved plan: %v", err)
	case len(data) == 0:
		return invalid("%s is empty, and not a saved plan", file)
	case !isPlan(data):
		return invalid("%s is not a saved plan of etcdform", file)
	}
	var e envelope
	var saved Saved
	switch err := json.Unmarshal(data, &e); {
	case e.Format > format:
		return invalid("the plan in %s has format %d, which only a newer etcdform reads", file, e.Format)
	case err != nil:
		return invalid("the plan in %s is damaged: %v", file, err)
	case e.Format != format || e.Checksum != e.checksum() || json.Unmarshal(e.Content, &saved) != nil:
		return invalid("the plan in %s is damaged or has been edited: its checksum does not match", file)
	}
	return &saved, nil
}
