package docker

import (
	"slices"
	"testing"
)

func FuzzPort(f *testing.F) {
	for text, want := range map[string][]int{
		"2379": nil, "3379:2379": {3379}, "2379/tcp4:2379": {2379}, "2379/tcp6:2379": {2379}, "127.0.0.1::2379": nil,
		"[::1]:1:2/tcp": {1}, "2379-2380:2379-2380": {2379, 2380}, "53:53/udp": nil,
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
		for _, port := range HostPorts([]string{text}) {
			if port < 1 || port > 65535 || CheckPort(text) != nil {
				t.Errorf("%q takes port %d", text, port)
			}
		}
	})
}

func TestCheckVolume(t *testing.T) {
	for text, valid := range map[string]bool{
		"/a": true, "/a:/b": true, "name:/b:ro,z": true,
		"": false, "a": false, "./a:/b": false, "/a:b": false, "/a:/": false, "/a:/b:fast": false, "/a::ro": false,
	} {
		if err := CheckVolume(text); (err == nil) != valid {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestCheckImage(t *testing.T) {
	for image, valid := range map[[2]string]bool{
		{"", ""}: true, {"localhost:5000/etcd", "3.5.21-0"}: true,
		{"etcd:v3", ""}: false, {"https://quay.io/etcd", ""}: false, {"Etcd", ""}: false, {"", "a b"}: false, {"", "1/b"}: false,
	} {
		if err := CheckImage(image[0], image[1]); (err == nil) != valid {
			t.Errorf("%q: %v", image, err)
		}
	}
}

func TestTagVersion(t *testing.T) {
	for tag, want := range map[string]string{"v3.6.17": "3.6.17", "3.5.21-0": "3.5.21", "v3.7.0-rc.1-arm64": "3.7.0-rc.1", "latest": "", "v3.6": ""} {
		if got := TagVersion(tag); (got == nil) != (want == "") || (got != nil && got.String() != want) {
			t.Errorf("%s: got %v, want %q", tag, got, want)
		}
	}
}
