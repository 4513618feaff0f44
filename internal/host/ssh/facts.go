package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
)

const factsScript = `printf system=; uname -sm; printf '\nid='; id; printf '\nprintf='; command -v printf; echo; echo "login=$SUDO_UID"
[ -d /run/systemd/system ] && echo systemd=yes
[ -e ` + dockerSocket + ` ] && echo docker=yes
for ef_tool in base64 cat mv sha256sum stat sync; do command -v $ef_tool >/dev/null || echo "missing=$ef_tool"; done`

func (h *Host) Facts(ctx context.Context) (host.Facts, error) {
	if h.facts.Load() == nil {
		if _, err := h.openShell(ctx); err != nil {
			return host.Facts{}, err
		}
	}
	return *h.facts.Load(), nil
}

// goArch has the machines that uname and Go spell differently.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "loongarch64": "loong64",
	"i386": "386", "i586": "386", "i686": "386",
	"armv6l": "arm", "armv7l": "arm", "armv8l": "arm",
}

func parseFacts(greeting string) (host.Facts, error) {
	said := map[string]string{}
	for line := range strings.Lines(greeting) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		said[name] = value
	}
	system, machine, _ := strings.Cut(said["system"], " ")
	f := host.Facts{OS: strings.ToLower(system), Arch: cmp.Or(goArch[machine], machine)}
	f.Systemd, f.Docker = said["systemd"] != "", said["docker"] != ""
	// id prints uid=0(root) gid=..., with no name for a user that has none.
	identity, _, _ := strings.Cut(strings.TrimPrefix(said["id"], "uid="), " gid=")
	uid, name, _ := strings.Cut(strings.TrimSuffix(identity, ")"), "(")
	f.User = cmp.Or(name, uid)
	var err error
	switch f.UID, err = strconv.Atoi(uid); {
	case f.OS != "linux":
		return f, fmt.Errorf("the machine runs %q, and only Linux can be managed over SSH", system)
	case err != nil || said["missing"] != "":
		return f, fmt.Errorf("%s is missing: install coreutils", cmp.Or(said["missing"], "id"))
	case said["printf"] != "printf":
		return f, errors.New("/bin/sh has no printf of its own, so secrets would show in the process list: make it dash, bash or busybox")
	}
	if f.LoginUID, err = strconv.Atoi(said["login"]); err != nil {
		f.LoginUID = f.UID
	}
	return f, nil
}
