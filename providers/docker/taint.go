package docker

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
)

// taint says which mounted file the container sees otherwise than the host does.
// A mount holds on to the file that was there at the start, so a certificate that
// is renewed by a rename never reaches etcd. What cannot be read counts as sound.
func (m *Manager) taint(ctx context.Context, c *inspected) string {
	for _, file := range c.HostConfig.Mounts {
		if !file.ReadOnly || file.Source != file.Target {
			continue
		}
		if info, err := host.Follow(ctx, m.host, file.Source); err != nil || !info.Mode.IsRegular() {
			continue
		}
		isConfig := slices.Contains(c.Args, "--config-file="+file.Target)
		outside, outsideErr := m.host.ReadFile(ctx, file.Source)
		inside, insideErr := m.host.ReadFile(ctx, fmt.Sprintf("/proc/%d/root%s", c.State.Pid, file.Target))
		var replaced bool
		switch {
		case outsideErr != nil || insideErr != nil:
			replaced = !isConfig && m.unlinked(ctx, c.State.Pid, file.Target)
		case isConfig:
			if _, intact := converge.Unseal(inside); !intact {
				return "its configuration file had been edited"
			}
			replaced = !slices.Equal(lastingLines(inside), lastingLines(outside))
		default:
			replaced = !bytes.Equal(inside, outside)
		}
		if replaced {
			return file.Source + " was replaced after the container started"
		}
	}
	return ""
}

// lastingLines drops what etcd reads only while its data directory is empty.
func lastingLines(config []byte) []string {
	text, _ := converge.Unseal(config)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return strings.HasPrefix(line, "initial-cluster") })
}

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// unlinked asks the mount table, which anyone may read, whether a mounted file
// has lost its name.
func (m *Manager) unlinked(ctx context.Context, pid int, target string) bool {
	table, _ := m.host.ReadFile(ctx, fmt.Sprintf("/proc/%d/mountinfo", pid))
	return bytes.Contains(table, []byte("//deleted "+mountEscapes.Replace(target)+" "))
}
