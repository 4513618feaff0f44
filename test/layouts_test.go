package test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// The functions in this file leave hosts as other tools do: the same paths, owners, modes and settings.

// A layout is a cluster that another tool runs.
type layout struct {
	ms      members
	version string
	// unit is empty for a static pod, and for a container that no unit starts.
	unit, dataDir string
	// ca and client are zero without TLS. client is a certificate that the tool has given to its users.
	ca, client keyPair
}

func (l layout) scheme() string {
	if l.ca.cert != nil {
		return "https"
	}
	return "http"
}

// fill replaces {name}, {ip}, {host}, {client}, {peer} and {cluster} in a file for one member.
func (l layout) fill(m member, text string) []byte {
	url := func(m member, port int) string { return fmt.Sprintf("%s://%s:%d", l.scheme(), m.ip, port) }
	var peers []string
	for _, other := range l.ms {
		peers = append(peers, other.name+"="+url(other, other.peerPort))
	}
	return []byte(strings.NewReplacer("{name}", m.name, "{ip}", m.ip, "{host}", m.host.Name, "{client}", url(m, m.clientPort),
		"{peer}", url(m, m.peerPort), "{cluster}", strings.Join(peers, ",")).Replace(text))
}

// start does not wait, since a member is ready only with a quorum.
func (l layout) start() layout {
	for _, m := range l.ms {
		m.host.Sh("systemctl daemon-reload; systemctl enable --now --no-block " + l.unit)
	}
	return l
}

// membersNamed has one member on each host. format takes the host's number.
func membersNamed(hosts []*rig.Host, format string) members {
	ms := membersAcross(hosts)
	for i := range ms {
		ms[i].name = fmt.Sprintf(format, i+1)
	}
	return ms
}

func (p keyPair) issueRSA(t *testing.T, template *x509.Certificate) keyPair {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	template.KeyUsage |= x509.KeyUsageKeyEncipherment
	return p.issueFor(t, key, template)
}

func foreignCA(t *testing.T, name string, years int) keyPair {
	t.Helper()
	return keyPair{}.issueRSA(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().AddDate(-2, 0, 0), NotAfter: time.Now().AddDate(years, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
}

// leafFor names these members' hosts, and loopback.
func leafFor(commonName string, ms ...member) *x509.Certificate {
	ips, names := []string{"127.0.0.1"}, []string{"localhost"}
	for _, m := range ms {
		ips, names = append(ips, m.ip), append(names, m.host.Name)
	}
	template := leaf(commonName, ips...)
	template.DNSNames = names
	return template
}

func (p keyPair) writeTo(h *rig.Host, certFile, keyFile string) {
	h.WriteFile(certFile, p.cert, 0o644)
	h.WriteFile(keyFile, p.key, 0o600)
}

const installSection = "\n[Install]\nWantedBy=multi-user.target\n"

const kubesprayEnv = `ETCD_DATA_DIR={data}
ETCD_ADVERTISE_CLIENT_URLS={client}
ETCD_INITIAL_ADVERTISE_PEER_URLS={peer}
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_METRICS=basic
ETCD_LISTEN_CLIENT_URLS={client},https://127.0.0.1:{port}
ETCD_ELECTION_TIMEOUT=2500
ETCD_HEARTBEAT_INTERVAL=250
ETCD_INITIAL_CLUSTER_TOKEN=k8s_{unit}
ETCD_LISTEN_PEER_URLS={peer}
ETCD_NAME={name}
ETCD_PROXY=off
ETCD_INITIAL_CLUSTER={cluster}
ETCD_AUTO_COMPACTION_RETENTION=8
ETCD_SNAPSHOT_COUNT=100000
ETCD_QUOTA_BACKEND_BYTES=2147483648
ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=True
ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=5s

# Certificates
ETCD_TRUSTED_CA_FILE=/etc/ssl/etcd/ssl/ca.pem
ETCD_CERT_FILE=/etc/ssl/etcd/ssl/member-node-{host}.pem
ETCD_KEY_FILE=/etc/ssl/etcd/ssl/member-node-{host}-key.pem
ETCD_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE=/etc/ssl/etcd/ssl/ca.pem
ETCD_PEER_CERT_FILE=/etc/ssl/etcd/ssl/member-node-{host}.pem
ETCD_PEER_KEY_FILE=/etc/ssl/etcd/ssl/member-node-{host}-key.pem
ETCD_PEER_CLIENT_CERT_AUTH=True

ETCDCTL_ENDPOINTS=https://127.0.0.1:{port}
ETCDCTL_CACERT=/etc/ssl/etcd/ssl/ca.pem
ETCDCTL_KEY=/etc/ssl/etcd/ssl/admin-node-{host}-key.pem
ETCDCTL_CERT=/etc/ssl/etcd/ssl/admin-node-{host}.pem
`

// kubesprayFiles writes all but the unit and the program.
func kubesprayFiles(t *testing.T, hosts []*rig.Host) layout {
	t.Helper()
	l := layout{ms: membersNamed(hosts, "etcd%d"), version: rig.V35, unit: "etcd", dataDir: "/var/lib/etcd", ca: foreignCA(t, "etcd-ca", 100)}
	issue := func(name string) keyPair {
		template := leafFor(name, l.ms...)
		template.DNSNames, template.NotAfter = append(template.DNSNames, "etcd.kube-system.svc"), template.NotBefore.AddDate(0, 0, 36500)
		return l.ca.issueRSA(t, template)
	}
	l.client = issue("etcd-node-master")
	for _, h := range hosts {
		const dir = "/etc/ssl/etcd/ssl/"
		l.ca.writeTo(h, dir+"ca.pem", dir+"ca-key.pem")
		for _, kind := range []string{"member", "admin"} {
			issue("etcd-"+kind+"-"+h.Name).writeTo(h, dir+kind+"-node-"+h.Name+".pem", dir+kind+"-node-"+h.Name+"-key.pem")
		}
		h.Sh("useradd --system etcd; chown -R etcd:root /etc/ssl/etcd; chmod -R 700 /etc/ssl/etcd")
	}
	l.writeKubesprayEnv()
	return l
}

func (l layout) writeKubesprayEnv() {
	for _, m := range l.ms {
		env := strings.NewReplacer("{data}", l.dataDir, "{unit}", l.unit, "{port}", fmt.Sprint(m.clientPort)).Replace(kubesprayEnv)
		m.host.WriteFile("/etc/"+l.unit+".env", l.fill(m, env), 0o640)
	}
}

func (l layout) startAsKubespray() layout {
	for _, m := range l.ms {
		m.host.WriteFile("/etc/systemd/system/"+l.unit+".service", []byte("[Unit]\nAfter=network.target\n\n[Service]\nType=notify\nUser=root\n"+
			"EnvironmentFile=/etc/"+l.unit+".env\nExecStart=/usr/local/bin/etcd\nNotifyAccess=all\nRestart=always\nRestartSec=10s\nLimitNOFILE=40000\n"+
			installSection), 0o644)
	}
	return l.start()
}

func kubespray(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := kubesprayFiles(t, lab.Hosts)
	for _, h := range lab.Hosts {
		h.Install(rig.Etcd(t, l.version)+"/etcd", "/usr/local/bin/etcd")
	}
	return l.startAsKubespray()
}

// withEvents adds kubespray's second cluster to the hosts of its first.
func (l layout) withEvents() layout {
	events := l
	events.ms, events.unit, events.dataDir = nil, "etcd-events", "/var/lib/etcd-events"
	for _, m := range l.ms {
		events.ms = append(events.ms, member{m.name + "-events", m.ip, 2383, 2382, m.host})
	}
	events.writeKubesprayEnv()
	return events.startAsKubespray()
}

func kubesprayUnderDocker(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := kubesprayFiles(t, lab.Hosts)
	for _, m := range l.ms {
		m.host.WriteFile("/usr/local/bin/etcd", l.fill(m, `#!/bin/bash
/usr/bin/docker run --restart=on-failure:5 --env-file=/etc/etcd.env --net=host \
  -v /etc/ssl/etcd/ssl:/etc/ssl/etcd/ssl:ro -v /var/lib/etcd:/var/lib/etcd:rw \
  --name={name} `+lab.Registry().Repo()+":v"+l.version+` /usr/local/bin/etcd "$@"
`), 0o750)
		m.host.WriteFile("/etc/systemd/system/etcd.service", l.fill(m, `[Unit]
Wants=docker.socket
After=docker.service

[Service]
User=root
PermissionsStartOnly=true
EnvironmentFile=-/etc/etcd.env
ExecStartPre=-/usr/bin/docker rm -f {name}
ExecStart=/usr/local/bin/etcd
ExecStop=/usr/bin/docker stop {name}
Restart=always
RestartSec=15s
TimeoutStartSec=30s
`+installSection), 0o644)
	}
	return l.start()
}

func etcdadm(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "h%d"), version: rig.V35Old, unit: "etcd", dataDir: "/var/lib/etcd", ca: foreignCA(t, "etcd", 8)}
	l.client = l.ca.issueRSA(t, leaf("h1-kube-apiserver-etcd-client"))
	for _, m := range l.ms {
		l.ca.writeTo(m.host, "/etc/etcd/pki/ca.crt", "/etc/etcd/pki/ca.key")
		l.client.writeTo(m.host, "/etc/etcd/pki/etcdctl-etcd-client.crt", "/etc/etcd/pki/etcdctl-etcd-client.key")
		for _, name := range []string{"server", "peer"} {
			template := leafFor(m.name, m)
			template.NotAfter = time.Now().AddDate(0, 6, 0)
			l.ca.issueRSA(t, template).writeTo(m.host, "/etc/etcd/pki/"+name+".crt", "/etc/etcd/pki/"+name+".key")
		}
		m.host.Install(rig.Etcd(t, l.version)+"/etcd", "/opt/bin/etcd")
		m.host.WriteFile("/etc/etcd/etcd.env", l.fill(m, `ETCD_NAME={name}
ETCD_INITIAL_CLUSTER={cluster}
ETCD_INITIAL_CLUSTER_TOKEN=4f1c9a2e
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_INITIAL_ADVERTISE_PEER_URLS={peer}
ETCD_LISTEN_PEER_URLS={peer}
ETCD_ADVERTISE_CLIENT_URLS={client}
ETCD_LISTEN_CLIENT_URLS={client},https://127.0.0.1:2379
ETCD_CLIENT_CERT_AUTH=true
ETCD_CERT_FILE=/etc/etcd/pki/server.crt
ETCD_KEY_FILE=/etc/etcd/pki/server.key
ETCD_TRUSTED_CA_FILE=/etc/etcd/pki/ca.crt
ETCD_PEER_CLIENT_CERT_AUTH=true
ETCD_PEER_CERT_FILE=/etc/etcd/pki/peer.crt
ETCD_PEER_KEY_FILE=/etc/etcd/pki/peer.key
ETCD_PEER_TRUSTED_CA_FILE=/etc/etcd/pki/ca.crt
ETCD_DATA_DIR=/var/lib/etcd
ETCD_STRICT_RECONFIG_CHECK=true
GOMAXPROCS=7
`), 0o644)
		m.host.WriteFile("/etc/systemd/system/etcd.service", []byte(`[Unit]
Conflicts=etcd-member.service etcd2.service

[Service]
EnvironmentFile=/etc/etcd/etcd.env
ExecStart=/opt/bin/etcd
Type=notify
TimeoutStartSec=0
Restart=on-failure
RestartSec=5s
LimitNOFILE=65536
Nice=5
IOSchedulingClass=best-effort
IOSchedulingPriority=2
MemoryLow=200M
`+installSection), 0o644)
	}
	return l.start()
}

// autobase has one certificate for all hosts, and the CA's key on the first.
func autobase(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "h%d"), version: rig.V35, unit: "etcd", dataDir: "/var/lib/etcd", ca: foreignCA(t, "Autobase CA", 10)}
	l.client = l.ca.issueRSA(t, leafFor("etcd", l.ms...))
	lab.Hosts[0].WriteFile("/etc/etcd/tls/ca.key", l.ca.key, 0o400)
	for _, m := range l.ms {
		m.host.WriteFile("/etc/etcd/tls/ca.crt", l.ca.cert, 0o644)
		l.client.writeTo(m.host, "/etc/etcd/tls/server.crt", "/etc/etcd/tls/server.key")
		m.host.Install(rig.Etcd(t, l.version)+"/etcd", "/usr/local/bin/etcd")
		m.host.WriteFile("/etc/etcd/etcd.conf", l.fill(m, `ETCD_NAME="{name}"
ETCD_LISTEN_CLIENT_URLS="{client},https://127.0.0.1:2379"
ETCD_ADVERTISE_CLIENT_URLS="{client}"
ETCD_LISTEN_PEER_URLS="{peer}"
ETCD_INITIAL_ADVERTISE_PEER_URLS="{peer}"
ETCD_INITIAL_CLUSTER_TOKEN="etcd-postgres-cluster"
ETCD_INITIAL_CLUSTER="{cluster},"
ETCD_INITIAL_CLUSTER_STATE="new"
ETCD_DATA_DIR="/var/lib/etcd"
ETCD_ELECTION_TIMEOUT="2000"
ETCD_HEARTBEAT_INTERVAL="400"
ETCD_INITIAL_ELECTION_TICK_ADVANCE="false"
ETCD_AUTO_COMPACTION_RETENTION="1"
ETCD_CERT_FILE="/etc/etcd/tls/server.crt"
ETCD_KEY_FILE="/etc/etcd/tls/server.key"
ETCD_TRUSTED_CA_FILE="/etc/etcd/tls/ca.crt"
ETCD_CLIENT_CERT_AUTH="false"
ETCD_PEER_CERT_FILE="/etc/etcd/tls/server.crt"
ETCD_PEER_KEY_FILE="/etc/etcd/tls/server.key"
ETCD_PEER_TRUSTED_CA_FILE="/etc/etcd/tls/ca.crt"
ETCD_PEER_CLIENT_CERT_AUTH="true"
ETCD_TLS_MIN_VERSION="TLS1.2"
ETCD_CIPHER_SUITES="TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
ETCD_TLS_MAX_VERSION="TLS1.2"
`), 0o644)
		m.host.WriteFile("/etc/systemd/system/etcd.service", []byte(`[Unit]
After=network-online.target
Wants=network-online.target

[Service]
Type=notify
WorkingDirectory=/var/lib/etcd
EnvironmentFile=-/etc/etcd/etcd.conf
User=etcd
ExecStart=/bin/bash -c "GOMAXPROCS=$(nproc) /usr/local/bin/etcd"
Restart=on-failure
LimitNOFILE=65536
IOSchedulingClass=best-effort
IOSchedulingPriority=0
`+installSection), 0o644)
		m.host.Sh("useradd --system etcd; install -d -o etcd -g etcd -m 700 /var/lib/etcd; chown -R etcd:etcd /etc/etcd")
	}
	return l.start()
}

// debianPackage installs the real package, which starts a cluster of one at once, and then joins the hosts.
func debianPackage(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "h%d"), version: rig.V34, unit: "etcd", dataDir: "/var/lib/etcd/default"}
	for _, m := range l.ms {
		m.host.Install(rig.EtcdServerPackage(t), "/root/etcd-server.deb")
		m.host.Sh("dpkg -i /root/etcd-server.deb; systemctl stop etcd; rm -rf /var/lib/etcd/default")
		m.host.WriteFile("/etc/default/etcd", l.fill(m, `ETCD_LISTEN_CLIENT_URLS='http://0.0.0.0:2379'
ETCD_ADVERTISE_CLIENT_URLS={client}
  ETCD_LISTEN_PEER_URLS = http://0.0.0.0:2380
ETCD_INITIAL_ADVERTISE_PEER_URLS="{peer}"
ETCD_INITIAL_CLUSTER="{cluster}"
DAEMON_ARGS="--max-txn-ops 200"
`), 0o644)
	}
	return l.start()
}

// cookbook has the unit names that etcdform uses, and a data directory relative to /.
func cookbook(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "node%d"), version: rig.V35}
	for _, m := range l.ms {
		m.host.Install(rig.Etcd(t, l.version)+"/etcd", "/usr/bin/etcd")
		m.host.WriteFile("/etc/systemd/system/"+m.unit(), l.fill(m, `[Service]
Type=notify
User=etcd
ExecStart=/usr/bin/etcd `+cookbookClusterFlags+` -data-dir={name}.etcd
Restart=always
RestartSec=10s
TimeoutStartSec=120
LimitNOFILE=1048576
`+installSection), 0o644)
		m.host.WriteFile("/etc/systemd/system/"+m.unit()+".d/site.conf", []byte("[Service]\nCPUWeight=500\nEnvironment=ETCD_MAX_WALS=7\n"), 0o600)
		m.host.Sh("useradd --system etcd; install -d -o etcd -m 700 /" + m.name + ".etcd; systemctl daemon-reload; systemctl enable --now --no-block " +
			m.unit())
	}
	return l
}

const cookbookClusterFlags = "-name={name} -advertise-client-urls={client} -listen-client-urls={client} -initial-advertise-peer-urls={peer} " +
	"-listen-peer-urls={peer} -initial-cluster={cluster} -initial-cluster-state=new -force-new-cluster=false -auto-compaction-retention=0 -metrics=basic"

func cookbookUnderDocker(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "node%d"), version: rig.V36}
	for _, m := range l.ms {
		m.host.Sh(string(l.fill(m, "docker run --detach --restart=always --net=host --name=etcd-{name} -v /var/lib/etcd/{name}:/{name}.etcd "+
			lab.Registry().Repo()+":v"+l.version+" etcd "+cookbookClusterFlags+" -data-dir=/{name}.etcd")))
	}
	return l
}

// handMade has a YAML file from Windows, and a CA whose key is elsewhere.
func handMade(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "db%d"), version: rig.V36, unit: "kv", dataDir: "/srv/kv/data", ca: foreignCA(t, "Example CA", 10)}
	l.client = l.ca.issue(t, leaf("app"))
	for _, m := range l.ms {
		m.host.WriteFile("/srv/kv/tls/ca.pem", l.ca.cert, 0o644)
		l.ca.issue(t, leafFor(m.name, m)).writeTo(m.host, "/srv/kv/tls/node.pem", "/srv/kv/tls/node-key.pem")
		m.host.Install(rig.Etcd(t, l.version)+"/etcd", "/srv/kv/bin/etcd")
		m.host.WriteFile("/srv/kv/etcd.yml", l.fill(m, strings.ReplaceAll(`# From the sample file
name: '{name}'
data-dir: data
wal-dir:
snapshot-count: 20000
max-snapshots: null
listen-peer-urls: {peer}
listen-client-urls: "{client}"
initial-advertise-peer-urls: {peer}
advertise-client-urls: {client}
discovery: ~
initial-cluster: {cluster}
enable-v2: true
debug: false
log-package-levels: etcdserver=WARNING
auto-compaction-mode: revision
auto-compaction-retention: "5000"
client-transport-security: &tls
  cert-file: tls/node.pem
  key-file: tls/node-key.pem
  client-cert-auth: true
  trusted-ca-file: tls/ca.pem
peer-transport-security: *tls
`, "\n", "\r\n")), 0o644)
		m.host.WriteFile("/etc/systemd/system/kv.service", []byte(`[Service]
User=kv
WorkingDirectory=/srv/kv
ExecStartPre=/bin/true
ExecStart=/usr/local/bin/etcd \
# --log-level debug \
  -config-file etcd.yml
Restart=on-failure
`+installSection), 0o644)
		m.host.Sh("useradd --system kv; chown -R kv /srv/kv; ln -s /srv/kv/bin/etcd /usr/local/bin")
	}
	return l.start()
}

// kubeadmExternal needs hosts with a kubelet. The CA's key is on the first, and 127.0.0.1 does not answer.
func kubeadmExternal(t *testing.T, lab *rig.Lab) layout {
	t.Helper()
	l := layout{ms: membersNamed(lab.Hosts, "infra%d"), version: rig.V36, dataDir: "/var/lib/etcd", ca: foreignCA(t, "etcd-ca", 10)}
	l.client = l.ca.issueRSA(t, leaf("kube-apiserver-etcd-client"))
	const dir = "/etc/kubernetes/pki/etcd/"
	lab.Hosts[0].WriteFile(dir+"ca.key", l.ca.key, 0o600)
	for _, m := range l.ms {
		m.host.WriteFile(dir+"ca.crt", l.ca.cert, 0o644)
		for _, name := range []string{"server", "peer", "healthcheck-client"} {
			template := leafFor(m.name, m)
			template.NotAfter = template.NotBefore.AddDate(1, 0, 0)
			l.ca.issueRSA(t, template).writeTo(m.host, dir+name+".crt", dir+name+".key")
		}
		m.host.WriteFile(etcdManifest, l.fill(m, strings.ReplaceAll(kubeadmPod, "{image}", lab.Registry().Repo()+":v"+l.version)), 0o600)
	}
	return l
}

const etcdManifest = "/etc/kubernetes/manifests/etcd.yaml"

const kubeadmPod = `apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels: {component: etcd, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - name: etcd
    image: {image}
    command:
    - etcd
    - --name={name}
    - --data-dir=/var/lib/etcd
    - --advertise-client-urls={client}
    - --listen-client-urls={client}
    - --initial-advertise-peer-urls={peer}
    - --listen-peer-urls={peer}
    - --listen-metrics-urls=http://127.0.0.1:2381
    - --initial-cluster={cluster}
    - --initial-cluster-state=new
    - --feature-gates=InitialCorruptCheck=true
    - --watch-progress-notify-interval=5s
    - --snapshot-count=10000
    - --client-cert-auth=true
    - --cert-file=/etc/kubernetes/pki/etcd/server.crt
    - --key-file=/etc/kubernetes/pki/etcd/server.key
    - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
    - --peer-client-cert-auth=true
    - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
    - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
    - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
    livenessProbe:
      httpGet: {host: 127.0.0.1, path: /livez, port: 2381}
      failureThreshold: 8
    resources:
      requests: {cpu: 100m, memory: 100Mi}
    volumeMounts:
    - {name: etcd-data, mountPath: /var/lib/etcd}
    - {name: etcd-certs, mountPath: /etc/kubernetes/pki/etcd}
  volumes:
  - {name: etcd-data, hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}}
  - {name: etcd-certs, hostPath: {path: /etc/kubernetes/pki/etcd, type: DirectoryOrCreate}}
`
