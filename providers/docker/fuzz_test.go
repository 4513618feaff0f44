package docker

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/providers"
)

func published(ports ...string) nat.PortMap {
	_, hostConfig := definition{Argv: []string{"etcd"}, Ports: ports}.container(places{}, "")
	return hostConfig.PortBindings
}

// A port publishes what Docker's parser makes of it, and the lines that a takeover proposes publish the same.
func FuzzPort(f *testing.F) {
	for text, want := range map[string][]int{
		"2379": nil, "3379:2379": {3379}, "2379/tcp4:2379": {2379}, "2379/tcp6:2379": {2379}, "127.0.0.1::2379": nil,
		"[::1]:1:2/tcp": {1}, "2379-2380:2379-2380": {2379, 2380}, "53:53/udp": nil, "1-3:2": nil, "::::1": nil,
	} {
		if err, got := CheckPort(text), HostPorts([]string{text}); err != nil || !slices.Equal(got, want) {
			f.Errorf("%q takes %v (%v), want %v", text, got, err, want)
		}
		f.Add(text)
	}
	for _, text := range []string{"", ":", "0", "a:1", "70000:1", "1:2/tcp9", "1-3:1-2", "host:1:1"} {
		if CheckPort(text) == nil {
			f.Errorf("%q is accepted", text)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mappings, err := parsePort(text)
		if len(mappings) > 100 {
			return
		}
		_, want, dockerErr := nat.ParsePortSpecs([]string{text})
		if err != nil {
			if dockerErr == nil && want["0/tcp"] == nil && want["0/udp"] == nil && want["0/sctp"] == nil {
				t.Errorf("Docker takes %q: %v", text, err)
			}
			return
		}
		got := published(text)
		if dockerErr == nil && !maps.EqualFunc(got, want, slices.Equal) || dockerErr != nil && !strings.Contains(strings.Split(text, ":")[0], "/") {
			t.Errorf("%q publishes %v, and for Docker %v, %v", text, got, want, dockerErr)
		}
		c := inspected{InspectResponse: container.InspectResponse{Config: &container.Config{}, ContainerJSONBase: &container.ContainerJSONBase{
			State: &container.State{}, HostConfig: &container.HostConfig{PortBindings: got},
		}}}
		if lines := c.state().Container.Ports; !maps.EqualFunc(published(lines...), got, slices.Equal) {
			t.Errorf("%q is read from the container as %q", text, lines)
		}
	})
}

// The cookbook's form is Docker's, with the protocol moved.
func FuzzCookbookPort(f *testing.F) {
	for form := range uint8(6) {
		f.Add(uint16(12379), uint16(2379), form)
	}
	f.Fuzz(func(t *testing.T, outside, inside uint16, form uint8) {
		protocol, family := []string{"tcp", "udp"}[form%2], form/2%3
		hostPort, port := strconv.Itoa(int(outside)), strconv.Itoa(int(max(inside, 1)))
		text := hostPort + "/" + protocol + []string{"", "4", "6"}[family] + ":" + port
		want := nat.PortMap{nat.Port(port + "/" + protocol): {{HostIP: []string{"", "0.0.0.0", "::"}[family], HostPort: hostPort}}}
		if diff := cmp.Diff(want, published(text)); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	})
}

// Volumes says which are valid. TestOnHost asks the real engine the same.
var Volumes = map[string]bool{
	"/a": true, "/a:/b": true, "name:/b:ro,z,nocopy": true, "/a:/b/../c/:rw,rprivate,cached": true,
	"./a": false, "./a:/b": false, "/a:b": false, "/a:/": false, `/a:/\`: false, "/a:/b:fast": false, "/a::ro": false,
	"/a:/b:ro,rw": false, "/a:/b:z,z": false, "/a:/b:nocopy": false, "name:/b:shared": false,
}

// A volume that is accepted says what it spells, and cannot be mounted twice.
func FuzzVolume(f *testing.F) {
	for text, valid := range Volumes {
		if err := CheckVolume(text); (err == nil) != valid {
			f.Errorf("%q: %v", text, err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := parseVolume(text)
		if err != nil {
			return
		}
		source, rest, bound := strings.Cut(text, ":")
		target, options, _ := strings.Cut(rest, ":")
		if !bound {
			source, target = "", text
		}
		want := providers.Mount{Source: source, Target: path.Clean(target), Writable: !strings.Contains(options, "ro")}
		if v != want || !path.IsAbs(v.Target) || v.Target == "/" {
			t.Errorf("%q is read as %+v", text, v)
		}
		s := providers.Service{DataDir: "/d", Container: providers.Container{Volumes: []string{text, "other:" + v.Target + "/"}}}
		if _, err := mountsOf(s, "/d"); err == nil {
			t.Errorf("a second volume at %q is accepted", v.Target)
		}
	})
}

// A repository and a tag that are accepted make an image that Docker's parser splits at the same place.
func FuzzImage(f *testing.F) {
	for _, seed := range [][2]string{
		{"localhost:5000/etcd", "3.5.21-0"}, {"docker.io/library/etcd", "v3.7.0-rc.1-arm64"}, {"etcd", "v3.6.17@sha256:" + strings.Repeat("0", 64)},
		{"etcd:v3", "a"}, {"localhost", "5000/etcd"}, {"etcd", "v3.6.99999999999999999999"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, repo, tag string) {
		if repo == "" || tag == "" || repo == "sha256" || CheckImage(repo, tag) != nil {
			return
		}
		named, err := reference.ParseNormalizedNamed(repo + ":" + tag)
		if err != nil {
			t.Fatalf("Docker refuses %s:%s: %v", repo, tag, err)
		}
		wantTag, _, _ := strings.Cut(tag, "@")
		if gotRepo, gotTag := splitImage(repo + ":" + tag); gotRepo != repoOf(repo) || gotTag != wantTag || registryOf(repo) != reference.Domain(named) {
			t.Errorf("%s:%s is split into %q and %q", repo, tag, gotRepo, gotTag)
		}
		if v := tagVersion(tag); !cmp.Equal(v, tagVersion(wantTag)) || v != nil && !cmp.Equal(v, tagVersion("v"+v.String())) {
			t.Errorf("the version in %q is %v", tag, v)
		}
	})
}
