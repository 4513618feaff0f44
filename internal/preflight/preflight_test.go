package preflight

import (
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/mounts"
)

func TestParseSockets(t *testing.T) {
	const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:094B 00000000:0000 0A 0:0 00:0 0 0 0 71
   1: 0100007F:094B 0100007F:A000 01 0:0 00:0 0 0 0 72
   1: 0100007F:A000 0100007F:094B 01 0:0 00:0 0 0 0 74
   1: 0100007F:094C 0100007F:A001 06 0:0 00:0 0 0 0 0
   2: 00000000000000000000000001000000:0016 00000000000000000000000000000000:0000 0A 0:0 00:0 0 0 0 73
`
	var got []string
	for _, held := range parseSockets(table) {
		got = append(got, fmt.Sprint(held.Listener, " ", held.inode))
	}
	if want := []string{"127.0.0.1:2379 71", "127.0.0.1:40960 74", "[::1]:22 73"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestWhichAddressesAHostLacks(t *testing.T) {
	n := network{local: append(parseLocalRoutes(`Main:
     |-- 10.0.0.0
        /24 link UNICAST
     |-- 10.0.0.5
        /32 host LOCAL
     |-- 10.9.0.0
        /16 host LOCAL
`), parseIPv6Addresses(`fd000000000000000000000000000001 02 40 00 80 eth0
fd000000000000000000000000000002 02 40 00 c8 eth0
`)...)}
	for address, want := range map[string]bool{"10.0.0.5": false, "10.0.0.6": true, "10.9.8.7": false, "::": false, "fd00::1": false, "fd00::2": true} {
		if got := n.lacks(netip.MustParseAddr(address)); got != want {
			t.Errorf("%s: got %t", address, got)
		}
	}
	if (network{}).lacks(netip.MustParseAddr("10.0.0.6")) {
		t.Error("a host that lists no address lacks one")
	}
}

func TestNamesPort(t *testing.T) {
	for command, want := range map[string]bool{
		"socat TCP-LISTEN:2379,fork -": true, "docker run -p 127.0.0.1:2379:80 web": true, "web --bind=0.0.0.0:2379": true, "web :2379": true,
		"api --etcd-servers=https://10.0.0.1:2379": false, "web --port=23790": false, "agent --endpoints 10.0.0.1:2379": false,
	} {
		if got := namesPort(strings.Fields(command), 2379); got != want {
			t.Errorf("%s: got %t", command, got)
		}
	}
}

func TestGrantTakesNothingFromOthers(t *testing.T) {
	u := user{name: "etcd", uid: 900, gid: 900, groups: []int{900}}
	for _, c := range []struct {
		right    right
		uid, gid int
		mode     fs.FileMode
		want     string
	}{
		{read, 900, 0, 0o200, "chmod u+r '/a b'"},
		{read, 0, 50, 0o640, "chown etcd '/a b' && chmod u+r '/a b'"},
		{read, 1000, 50, 0o600, `chgrp "$(id -g etcd)" '/a b' && chmod g+r '/a b'`},
		{read, 1000, 50, 0o640, "setfacl -m u:etcd:r '/a b'"},
		{enter, 0, 900, 0o700, "chmod g+x '/a b'"},
		{execute, 0, 0, 0o700, "chmod o+x '/a b'"},
	} {
		if got := u.grant(gate{mounts.Entry{Path: "/a b", Info: host.Info{UID: c.uid, GID: c.gid, Mode: c.mode}}, c.right}, asInput); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
