package release

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
	"encoding/binary"
	"io"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"
)

// executableFor reads a program's platform from its header. What the header
// leaves open, as a script's does, is empty.
func executableFor(r io.ReaderAt) (p Platform, ok bool) {
	head := make([]byte, 20)
	n, _ := r.ReadAt(head, 0)
	switch {
	case bytes.HasPrefix(head, []byte("#!")):
		return Platform{}, true
	case n < len(head):
		return Platform{}, false
	case bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		return elfPlatform(head), true
	case binary.LittleEndian.Uint32(head) == macho.Magic64:
		names := map[macho.Cpu]string{macho.CpuAmd64: "amd64", macho.CpuArm64: "arm64"}
		return Platform{OS: "darwin", Arch: names[macho.Cpu(binary.LittleEndian.Uint32(head[4:]))]}, true
	case binary.BigEndian.Uint32(head) == macho.MagicFat:
		return Platform{OS: "darwin"}, true
	case bytes.HasPrefix(head, []byte("MZ")):
		return Platform{OS: "windows"}, true
	}
	return Platform{}, false
}

func elfPlatform(head []byte) Platform {
	names := map[elf.Machine]string{
		elf.EM_X86_64: "amd64", elf.EM_386: "386", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm",
		elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x", elf.EM_RISCV: "riscv64", elf.EM_LOONGARCH: "loong64",
	}
	machine := elf.Machine(binary.LittleEndian.Uint16(head[18:]))
	if elf.Data(head[elf.EI_DATA]) == elf.ELFDATA2MSB {
		machine, names[elf.EM_PPC64] = elf.Machine(binary.BigEndian.Uint16(head[18:])), "ppc64"
	}
	if elf.OSABI(head[elf.EI_OSABI]) == elf.ELFOSABI_FREEBSD {
		return Platform{OS: "freebsd", Arch: names[machine]}
	}
	return Platform{OS: "linux", Arch: names[machine]}
}

// runsOn takes p as executableFor returns it.
func (p Platform) runsOn(machine Platform) bool {
	return (p.OS == "" || p.OS == machine.OS) && (p.Arch == "" || p.Arch == machine.Arch)
}

// builtVersion is the version of etcd's api module, which holds the number that
// the server prints. The server's own module is "(devel)" in official builds.
func builtVersion(program io.ReaderAt) *semver.Version {
	info, err := buildinfo.Read(program)
	if err != nil {
		return nil
	}
	isServer := func(m *debug.Module) bool { return m.Path == "go.etcd.io/etcd/server/v3" }
	api := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == "go.etcd.io/etcd/api/v3" })
	if api < 0 || !slices.ContainsFunc(append(info.Deps, &info.Main), isServer) {
		return nil
	}
	text := info.Deps[api].Version
	if pseudo := regexp.MustCompile(`\d{14}-[0-9a-f]{12}`); pseudo.MatchString(text) {
		return nil
	}
	version, _ := semver.NewVersion(strings.TrimPrefix(text, "v"))
	return version
}

// namedVersion reads a directory name such as etcd-v3.6.17-linux-amd64/.
func namedVersion(dir string) *semver.Version {
	match := regexp.MustCompile(`etcd-v?(\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)[-/]`).FindStringSubmatch(dir)
	if match == nil {
		return nil
	}
	version, _ := semver.NewVersion(match[1])
	return version
}
