package config

import (
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
)

const inMaintenance = `etcd_cluster "main" { member "a" {}; maintenance { … } }`

func TestMistakesInMaintenance(t *testing.T) {
	windows := either(`window = "02:00-04:00"`, `window = "23:30 - 1:00"`, `window = "02:00-04:00 Europe/Berlin"`)
	sizes := either(`defrag_min_size = "1.5 GB"`, `defrag_min_size = 4096`, `defrag_min_size = "100mib"`)
	followMistakes(t, []mistake{
		{"such as 0.45 for 45%", inMaintenance, "defrag_free_ratio = 45", either("defrag_free_ratio = 0.45")},
		{"above 0 and below 1", inMaintenance, "defrag_free_ratio = 0", either(`defrag_free_ratio = "0.1"`)},
		{"must be a number between 0 and 1", inMaintenance, `defrag_free_ratio = "45%"`, either("")},
		{"must be a size", inMaintenance, `defrag_min_size = "1,5GiB"`, sizes},
		{"must be a size", inMaintenance, `defrag_min_size = -1`, sizes},
		{"must be a size", inMaintenance, `defrag_min_size = "10 apples"`, sizes},
		{"two different times of day", inMaintenance, `window = "2am-4am"`, windows},
		{"two different times of day", inMaintenance, `window = "22:00-24:00"`, windows},
		{"two different times of day", inMaintenance, `window = "02:00-02:00"`, windows},
		{"two different times of day", inMaintenance, `window = ""`, windows},
		{advice.Words("Name one such as Europe/Berlin"), inMaintenance, `window = "02:00-04:00 Berlin"`, windows},
	})
}

func loadText(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Load(inMemory(text), byAddress)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestWindows(t *testing.T) {
	for window, times := range map[string]map[string]bool{
		"02:00-04:00":            {"01:59": false, "02:00": true, "03:59": true, "04:00": false},
		"23:00-01:00":            {"22:59": false, "23:00": true, "00:30": true, "01:00": false},
		"02:00-04:00 Asia/Tokyo": {"02:30": false, "17:30": true},
	} {
		m := loadText(t, strings.Replace(inMaintenance, "…", `window = "`+window+`"`, 1)).Clusters[0].Spec.Maintenance
		for clock, want := range times {
			if now, _ := time.Parse(time.DateTime, "2027-01-01 "+clock+":30"); m.Window.Has(now) != want {
				t.Errorf("%s UTC in %s: want %t", clock, window, want)
			}
		}
	}
}

func TestTheDefaultsOfMaintenance(t *testing.T) {
	const mib = 1 << 20
	for text, declared := range map[string]bool{oneCluster: false, strings.Replace(inMaintenance, "…", "", 1): true} {
		m := loadText(t, text).Clusters[0].Spec.Maintenance
		if m.Declared != declared || !m.Window.Has(time.Now()) || !m.Fragmented(100*mib, 54*mib) || m.Fragmented(100*mib, 56*mib) || m.Fragmented(99*mib, mib) {
			t.Errorf("%s: got %+v", text, m)
		}
	}
}

// The digest is stored on the hosts: another value for the same files would stop every watch until the next apply.
func TestDigest(t *testing.T) {
	const key = `etcd_key "k" { cluster = etcd_cluster.main; value = "v" }; `
	digest := loadText(t, oneCluster+key).Digest()
	if digest != "1ca3cbb922f02a952562dc8ba3a220f4" {
		t.Errorf("the digest has changed to %s", digest)
	}
	for text, same := range map[string]bool{
		"/* a comment */ " + key + oneCluster:                                                  true,
		oneCluster + key + `etcd_backup_store "s" { cluster = etcd_cluster.main; url = "/b" }`: true,
		oneCluster + strings.Replace(key, `"v"`, `"w"`, 1):                                     false,
		strings.Replace(oneCluster, "{}", "{ max_txn_ops = 200 }", 1) + key:                    false,
		oneCluster: false,
	} {
		if (loadText(t, text).Digest() == digest) != same {
			t.Errorf("%s: want the same digest: %t", text, same)
		}
	}
}
