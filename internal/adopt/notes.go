package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/spec"
)

// shared returns each member's texts once. Those that not all members have start with the members' names.
func (c *cluster) shared(texts func(*found) []string) (all []string) {
	var seen []string
	for _, m := range c.members {
		for _, text := range texts(m) {
			if slices.Contains(seen, text) {
				continue
			}
			seen = append(seen, text)
			var names []string
			for _, other := range c.members {
				if slices.Contains(texts(other), text) {
					names = append(names, other.label)
				}
			}
			if len(names) < len(c.members) {
				text = strings.Join(names, ", ") + ": " + text
			}
			all = append(all, text)
		}
	}
	return all
}

// notes are the comments on what the file does not carry over.
func (c *cluster) notes() []string {
	notes := c.shared(func(m *found) (notes []string) {
		_, ignored := c.settingsOf(m)
		ignored = slices.Concat(ignored, m.Unread)
		if len(ignored) > 0 {
			notes = append(notes, fmt.Sprintf("Left out, since etcd %s ignores them: %s.", m.version, strings.Join(ignored, ", ")))
		}
		if len(m.Dropped) > 0 {
			notes = append(notes, fmt.Sprintf("Not carried over from the old %s: %s.", m.Owner.Kind(), strings.Join(m.Dropped, ", ")))
		}
		if m.Forces || m.Settings.Bool("force_new_cluster") {
			notes = append(notes, "Not carried over: force-new-cluster, which makes a member a cluster of its own at every start.")
		}
		if !config.IsUserName(m.User) {
			notes = append(notes, fmt.Sprintf("Not carried over: the user %s, who has no name on the host.", m.User))
		}
		if m.FileIsNewer {
			notes = append(notes, m.NewerFile()+".")
		}
		if len(m.Edited) > 0 {
			notes = append(notes, fmt.Sprintf("The old files have changed since etcd started (%s). This file has what etcd runs with.",
				strings.Join(m.Edited, ", ")))
		}
		return notes
	})
	for _, entry := range c.unstarted {
		notes = append(notes, fmt.Sprintf("Left out: member %x at %s, which was added and has never started.", entry.ID, strings.Join(entry.PeerURLs, ",")))
	}
	var reasons []string
	for i, s := range spec.Sides {
		if why := c.sides[i].keepsFiles; s.BroughtBy(c.members[0].Settings) && !c.issues(i) && c.secure {
			reasons = append(reasons, why)
		}
	}
	if len(reasons) > 0 {
		notes = append(notes, fmt.Sprintf("The members keep their own certificate files, since %s. So etcdform cannot renew them, "+
			"a new member needs its own files, and etcd_certificate needs the CA and its key in a tls block.", strings.Join(slices.Compact(reasons), ", and ")))
	}
	if !c.secure && strings.Contains(c.members[0].Settings.Text("listen_client_urls"), "https:") {
		notes = append(notes, "The peers use plain HTTP, so the tls block is off. Clients use TLS with the members' own files, "+
			"and etcdform can neither renew those nor issue certificates for clients.")
	}
	return notes
}

func (m *found) warnings() []string {
	if m.FileIsNewer {
		return []string{m.NewerFile(), m.Threat()}
	}
	return []string{m.Threat()}
}

func (m *found) notes() (notes []string) {
	if m.PID == 0 {
		notes = append(notes, "This member is stopped, so its settings come from the files of "+m.Owner.String()+". The takeover starts it.")
	}
	if m.label != m.Name() {
		notes = append(notes, fmt.Sprintf("This member is named %q now. It gets the name below, and keeps its ID.", m.Name()))
	}
	if m.listed.Learner {
		notes = append(notes, "This member is a learner, which apply promotes.")
	}
	return notes
}
