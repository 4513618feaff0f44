package docker

import "testing"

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
		if got := tagVersion(tag); (got == nil) != (want == "") || (got != nil && got.String() != want) {
			t.Errorf("%s: got %v, want %q", tag, got, want)
		}
	}
}
