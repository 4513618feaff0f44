package schema

import (
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/providers"
)

// Blocks are the types of top-level block.
var Blocks = []*Block{
	{Name: "host", Own: []Attribute{
		{"address", text, "", Observed, "A name, an IP address, or an alias in `~/.ssh/config`. Default: the label"},
		{"user", text, "", Observed, "Who logs in. Default: `User` in `~/.ssh/config`, else your own name"},
		{"port", port, "", Observed, "sshd's port. Default: `Port`, else 22"},
		{"identity_file", text, "", Observed, "A private key, tried first. `FILE-cert.pub` beside it is offered too. " +
			"Default: `IdentityFile`, the agent, `~/.ssh/id_ed25519`, `id_ecdsa`, `id_rsa`"},
		{"known_hosts_file", text, "", Observed,
			"Where the host's key is listed. Default: `UserKnownHostsFile`, else `~/.ssh/known_hosts`; and `/etc/ssh/ssh_known_hosts`"},
		{"jump", list, "", Observed, "Jump hosts, as `[user@]host[:port]` separated by commas, or `none`. Default: `ProxyJump`"},
		{"sudo", boolean, "", Observed, "Whether to act through sudo. Default: true unless `user` is `root`"},
		{"sudo_password", text, "", Observed | Secret, "The password that sudo asks the user for. Default: sudo must ask for none"},
	}},
	{Name: "backend", Single: true, Shared: []*Group{Backends["local"], Backends["etcd"], Backends["kubernetes"]}},
	{Name: "etcd_cluster", Shared: append([]*Group{resource}, inCluster...), Nested: []*Block{Member, TLS, Maintenance}, Own: []Attribute{
		{"adopt", text, "", Observed, "The ID of another tool's cluster that `apply` may [take over](../guides/adopt.md). `import` writes it"},
		{"allow_downgrade", boolean, "false", 0, "Whether a lower `version` may [go down one minor](../guides/changing.md#downgrade)"},
		{"allow_move", boolean, "false", 0, "Whether `apply` [moves a member](../guides/changing.md#move-the-data) " +
			"to another `data_dir`, `wal_dir` or `service_manager`"},
		{"confirm", boolean, "false", 0, "Whether a [disruptive step](runs.md#questions) needs an answer, `--yes` or a saved plan"},
	}},
	{Name: "etcd_certificate", Optional: true, Shared: []*Group{resource, lifetime}, Own: []Attribute{
		{"cluster", reference("etcd_cluster"), "", Observed, "Required. The cluster whose CA signs the certificate"},
		{"directory", text, "", Observed, "Where the files go. A file that is already there is replaced. " +
			"Required unless `ca_file`, `cert_file` and `key_file` are all full paths"},
		{"common_name", text, "", 0, "With auth on, the etcd user that the certificate acts as. " +
			"`\"\"` gives none, for [clients of the JSON gateway](../guides/patroni.md). Default: the label"},
		{"generation", number(1, math.MaxInt32), "1", 0, "Raising it issues a new key, and " +
			"[revokes](../guides/rotation.md#a-clients-certificate-has-leaked) the block's earlier certificates. It never goes down"},
		{"owner", text, "", 0, "Who owns the files. Default: the acting user"},
		{"ca_file", text, "", Observed, "The CA's certificate, with mode 0644: a name in `directory`, or a path. " +
			"Blocks with the same cluster and `owner` can share it. Default: `ca.crt`"},
		{"cert_file", text, "", Observed, "The certificate and any intermediate CAs, with mode 0644. Default: `client.crt`"},
		{"key_file", text, "", Observed, "The private key, with mode 0600. Default: `client.key`"},
		{"reload", list, "", 0, "systemd units to reload, or else to restart, after new files are written. A stopped unit stays stopped. " +
			"If the reload fails, the next `apply` repeats it. A missing unit, or an etcd member's, is refused"},
	}},
	{Name: "etcd_backup", Optional: true, Shared: []*Group{resource}, Own: []Attribute{
		{"cluster", reference("etcd_cluster"), "", Observed, "Required. The cluster to back up"},
		{"schedule", text, "daily", 0, "In systemd's `OnCalendar` form and the host's time zone. Each host checks it before any change"},
		{"directory", text, "", Observed,
			"On each host. It is given to root, with mode 0700. Backups may share one. Default: `/var/backups/etcd/CLUSTER`"},
		{"keep", number(1, math.MaxInt32), "7", 0, "How many snapshots stay, for each member"},
	}},
	{Name: "etcd_backup_store", Optional: true, Shared: []*Group{resource, S3}, Nested: []*Block{Keep}, Own: []Attribute{
		{"cluster", reference("etcd_cluster"), "", Observed, "Required. The cluster whose [backups](backups.md) go there"},
		{"url", text, "", Observed, "Required. `s3://BUCKET/PREFIX`, or a directory on your machine"},
		{"recipients", list, "", Observed, "Public keys of age. A backup is encrypted to each of them, and then has the CAs too"},
		{"interval", timeout, "", Observed, "How often `watch` pushes. A push by hand counts too. " +
			"`status` and `doctor` report a newest backup that is more than twice this old. Default: `1h` with `continuous`"},
		{"continuous", boolean, "false", Observed, "Whether `watch` also stores [every change](backups.md#the-change-log), for a restore to any moment"},
	}},
	{Name: "etcd_key", Optional: true, Shared: client, Own: []Attribute{
		{"key", text, "", 0, "The key, in the v3 API. Default: the label"},
		{"action", oneOf("set", "delete", "watch"), "set", 0, "What to do with the key"},
		{"value", text, "", 0, "The value, which may be empty"},
		{"value_file", text, "", 0, "A file on your machine that holds the value, byte for byte"},
		{"ttl", duration, "0", 0, "The key expires this long after it is written, in whole seconds. Changing it writes the key again. `0` means never"},
		{"sensitive", boolean, "false", 0, "Neither the old value nor the new one is shown"},
		{"cacert", text, "", 0, "The Chef cookbook's name for `ca_file`"},
		{"cert", text, "", 0, "The cookbook's name for `cert_file`"},
		{"client_key", text, "", 0, "The cookbook's name for `key_file`"},
		{"watch_timeout", timeout, "", 0, "The cookbook's name for `timeout` in a watch"},
		{"command_timeout", timeout, "", 0, "The cookbook's name for `timeout` in other actions"},
		{"etcdctl_bin", text, "", 0, "From the cookbook. It has no effect"},
	}},
	{Name: "etcd_prefix", Optional: true, Shared: client, Own: []Attribute{
		{"prefix", text, "", 0,
			"What each key begins with. No `/` is added. It cannot be empty, or under etcdform's own `/etcdform/`. Default: the label"},
		{"values", mapping, "", 0, "From the rest of each key to its value. A `null` entry is left out"},
		{"directory", text, "", 0,
			"In place of `values`, a directory on your machine: the file `a/b.txt` is the key `PREFIXa/b.txt`, byte for byte. " +
				"Names that begin with a dot are left out. A link to a file is followed, and any other link is an error. With `prune`, it must have a file"},
		{"prune", boolean, "false", 0, "Whether the other keys under the prefix are deleted"},
		{"sensitive", boolean, "false", 0, "No value is shown, as when anything in `values` is sensitive. The names of keys are shown"},
	}},
	{Name: "etcd_role", Optional: true, Shared: client, Own: []Attribute{createOrDelete}, Nested: []*Block{Permission}},
	{Name: "etcd_user", Optional: true, Shared: client, Own: []Attribute{
		createOrDelete,
		{"password", text, "", Secret, "This user's password. Not needed for a user who has a certificate with that common name"},
		{"roles", list, "", 0, "The roles of the user"},
		{"login_password", text, "", Secret, "The password of `username`, with which etcdform logs in"},
	}},
	{Name: "etcd_auth", Optional: true, Shared: client, Own: []Attribute{
		{"enabled", boolean, "true", 0, "Whether auth is on"},
		{"root_password", text, "", Secret, "The password of the user root. Required if auth is on"},
	}},
	{Name: "etcd_installation", Optional: true, Shared: []*Group{resource, version, Download, Image}, Own: []Attribute{
		createOrDelete, architecture,
		{"install_method", oneOf(providers.Auto, providers.Binary, providers.Docker), providers.Auto, 0, "How etcd is installed"},
	}},
	{Name: "etcd_installation_binary", Optional: true, Shared: []*Group{resource, version, Download}, Own: []Attribute{
		createOrDelete, architecture,
	}},
	{Name: "etcd_installation_docker", Optional: true, Shared: []*Group{resource, version, Image}, Own: []Attribute{createOrDelete}},
	{Name: "etcd_service", Shared: inService(Download, Image, Container), Own: []Attribute{
		{"action", listOf("create", "start", "stop", "restart", "delete"), "create, start", Observed,
			"The [actions](services.md#actions), in order"},
		installMethod, serviceManager, architecture,
	}},
	{Name: "etcd_service_manager", Shared: inService(Image, Container), Own: []Attribute{managerAction, serviceManager}},
	{Name: "etcd_service_manager_systemd", Shared: inService(), Own: []Attribute{managerAction}},
	{Name: "etcd_service_manager_docker", Shared: inService(Image, Container), Own: []Attribute{managerAction}},
}

// Member is a block in an etcd_cluster.
var Member = &Block{Name: "member", Shared: inCluster, Own: []Attribute{
	{"on", reference("host"), "", Observed, "The member's host. Default: this machine"},
	{"address", text, "", Observed, "Where peers and clients reach the member. With a DNS name etcd listens on all addresses. " +
		"Default: the host's address, or 127.0.0.1 on this machine"},
}}

// TLS is a block in an etcd_cluster.
var TLS = &Block{Name: "tls", Single: true, NoLabel: true, Shared: []*Group{lifetime}, Own: []Attribute{
	{"enabled", boolean, "true", Observed, "A live cluster can [turn it on](../guides/changing.md#turn-tls-on), and never off"},
	{"allow_plaintext", boolean, "", 0, "Moves a plain cluster to https. With `true` clients may still use http, and with `false` no longer"},
	{"ca_generation", number(1, math.MaxInt32), "1", 0, "Raising it [rotates both CAs](../guides/rotation.md#rotate-the-cas). It never goes down"},
	{"keep_old_ca", boolean, "false", 0, "A rotation stops while clients with only the old CA still work"},
	{"extra_sans", list, "", 0,
		"More names and addresses, such as a load balancer's. The address that a member connects *from* belongs here if it is not `address`"},
	{"ca_cert_file", text, "", 0, "Your own CA for clients. Default: a generated one"},
	{"ca_key_file", text, "", 0, "Its private key, which never leaves your machine"},
	{"peer_ca_cert_file", text, "", 0, "Your own CA for peers. Default: a generated one"},
	{"peer_ca_key_file", text, "", 0, "Its private key, which never leaves your machine"},
}}

// Maintenance is a block in an etcd_cluster.
var Maintenance = &Block{Name: "maintenance", Single: true, NoLabel: true, Own: []Attribute{
	{"defrag_free_ratio", ratio, "0.45", 0, "A member is [defragmented](watch.md#defragmentation) when at least this part of its database is free"},
	{"defrag_min_size", size, "100MiB", 0, "A smaller database is not defragmented"},
	{"window", text, "", 0, "The time of day at which a defragmentation may begin, such as `02:00-04:00`. It is in UTC, unless a zone follows, " +
		"as in `02:00-04:00 Europe/Berlin`. Default: any time"},
}}

// Permission is a block in an etcd_role.
var Permission = &Block{Name: "permission", NoLabel: true, Optional: true, Own: []Attribute{
	{"key", text, "", 0, "One key"},
	{"prefix", text, "", 0, "In place of `key`, all keys that begin with this. `\"\"` is every key"},
	{"access", oneOf("read", "write", "readwrite"), "", 0, "Required. What the role may do"},
}}

// Keep is a block in an etcd_backup_store.
var Keep = &Block{Name: "keep", Single: true, NoLabel: true, Optional: true, Own: []Attribute{
	{"hourly", number(0, math.MaxInt32), "24", Observed, "This many of the newest backups [stay](backups.md#which-backups-stay), and so does the last one of this many hours"},
	{"daily", number(0, math.MaxInt32), "7", Observed, "The last backup of this many days stays"},
	{"weekly", number(0, math.MaxInt32), "4", Observed, "The last backup of this many weeks stays"},
}}

// S3 is for a store that is not a directory.
var S3 = &Group{"S3", []Attribute{
	{"endpoint", text, "", Observed, "The server, such as `https://s3.example.com`. Default: `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL`, else AWS"},
	{"region", text, "", Observed, "Default: `AWS_REGION`, `AWS_DEFAULT_REGION`, else what the server says of the bucket"},
	{"ca_file", text, "", Observed, "The CA of the server's certificate, on your machine. Default: `AWS_CA_BUNDLE`, else the system's CAs"},
	{"access_key", text, "", Observed, "With `secret_key`. Default: [AWS's variables and files](backups.md#credentials)"},
	{"secret_key", text, "", Observed | Secret, "The secret of `access_key`"},
	{"instance_role", boolean, "false", Observed, "Whether to take the credentials of your cloud machine's, container's or pod's role"},
}}

// Backends are by the label of the backend block.
var Backends = map[string]*Group{
	"local": {"Local backend", []Attribute{{"path", text, "", Observed, "The directory, in place of `.etcdform/`"}}},
	"etcd": {"etcd backend", []Attribute{
		{"endpoints", list, "", Observed, "Required. The URLs of the cluster"},
		{"prefix", text, "", Observed,
			"The keys are `records/WORKSPACE` and `locks/WORKSPACE` under it. The record is compressed with gzip. Default: `/etcdform/`"},
		{"ca_file", text, "", Observed, "The CA of the server's certificate"},
		{"cert_file", text, "", Observed, "A client certificate"},
		{"key_file", text, "", Observed, "The private key of `cert_file`"},
		{"username", text, "", Observed, "Default: `$ETCDFORM_BACKEND_USERNAME`"},
		{"password", text, "", Observed | Secret, "Default: `$ETCDFORM_BACKEND_PASSWORD`"},
		{"lock", boolean, "true", Observed, "`false` takes no lock. A stale write is still refused"},
	}},
	"kubernetes": {"Kubernetes backend", []Attribute{
		{"kubeconfig", text, "", Observed, "Default: `$KUBECONFIG`, then `~/.kube/config`"},
		{"context", text, "", Observed, "Default: the current context"},
		{"in_cluster", boolean, "false", Observed, "`true` uses the pod's service account"},
		{"namespace", text, "", Observed, "Default: the context's or the pod's"},
		{"secret_suffix", text, "", Observed, "Required. The Secret and the Lease are named `etcdform.SUFFIX.WORKSPACE`"},
		{"labels", mapping, "", 0, "Added to both objects"},
	}},
}

var (
	client    = []*Group{resource, connection, ServerAddress}
	inCluster = []*Group{clusterMember, member, version, Download, Image, Container, Settings}

	createOrDelete = Attribute{"action", oneOf("create", "delete"), "create", 0, "What to do"}
	managerAction  = Attribute{"action", listOf("start", "stop", "restart", "delete"), "start", Observed,
		"The [actions](services.md#actions), in order"}
)

func inService(more ...*Group) []*Group {
	return slices.Concat([]*Group{resource, service, member, version}, more, []*Group{Settings})
}

// ConnectTimeout is the default of a connection's timeout.
const ConnectTimeout = 30 * time.Second

var resource = &Group{"Every resource", []Attribute{
	{"on", reference("host"), "", Observed, "The host to act on, such as `host.a`. Not for a backup or a store. Default: this machine"},
	{"retries", number(0, 1000), "0", 0, "How often to try again after a failure"},
	{"retry_delay", duration, "2s", 0, "The pause before each retry"},
	{"ignore_failure", boolean, "false", 0,
		"The run goes on after a failure, and skips nothing. It never covers a configuration error or a safety refusal"},
}}

var connection = &Group{"Connection", []Attribute{
	{"cluster", reference("etcd_cluster"), "", Observed, "The cluster to connect to, in place of `on` and a [server address](#server-address)"},
	{"username", text, "", Observed, "An etcd user. For a key, the user needs both read and write permission"},
	{"password", text, "", Secret, "The password of `username`"},
	{"timeout", timeout, ConnectTimeout.String(), 0, "How long to wait for the server, and for a watch"},
}}

// ServerAddress is how a block reaches a server without naming an etcd_cluster.
var ServerAddress = &Group{"Server address", []Attribute{
	{"host", text, "127.0.0.1", Observed, "One server"},
	{"port", port, "2379", Observed, "The client port of `host`"},
	{"scheme", oneOf("http", "https"), "http", Observed, "How to reach `host`. With a certificate file, the default is `https`"},
	{"endpoints", list, "", Observed, "URLs of members of one cluster, in place of `host` and `port`. Any member that serves is used"},
	{"ca_file", text, "", Observed, "The CA of the server's certificate. Default: the system's CAs"},
	{"cert_file", text, "", Observed, "A client certificate"},
	{"key_file", text, "", Observed, "The private key of `cert_file`"},
}}

var version = &Group{"Version", []Attribute{
	{"version", text, "", 0, "The etcd release to download and run. With `source` or `etcd_bin`, the version that it must be. " +
		"In Docker, the version that flags are written for. Default: the one in `tag`, else [what already runs](installations.md#which-etcd-runs)"},
}}

// Download says where etcd's binaries come from, and where they go.
var Download = &Group{"Download", []Attribute{
	{"source", text, "", 0,
		"A path on your machine, or an `http`, `https` or `file` URL, of a tar.gz, a zip or a bare `etcd`. The content decides, not the suffix. " +
			"A path is hashed in every run. A URL is downloaded once, and again only for a new `checksum`"},
	{"checksum", text, "", 0, "SHA-256 of the archive or bare binary. Needs `version` or `source`"},
	{"mirror", text, "", 0, "A URL or directory that holds `vX.Y.Z/etcd-vX.Y.Z-OS-ARCH.tar.gz` (`.zip` for macOS). " +
		"Default: `https://github.com/etcd-io/etcd/releases/download`"},
	{"bin_dir", text, "", 0, "Where the links to the host's highest version go. Default: `/usr/local/bin`"},
	{"install_dir", text, "", Observed, "Where the binaries go, in one directory for each version. " +
		"It can be shared with other programs, and the member's user must be able to enter it. Default: `/opt/etcdform/etcd`"},
}}

// Image names a Docker image.
var Image = &Group{"Image", []Attribute{
	{"repo", text, "", 0, "The repository, without a tag. The image may have an entrypoint or not. Default: `quay.io/coreos/etcd`"},
	{"tag", text, "", 0, "The tag. It may end in `@sha256:DIGEST`. One such as `latest` needs `version`, unless a member already uses the image. " +
		"Default: `vVERSION`, or before etcd 3.5 on arm64 and ppc64le `vVERSION-ARCH`"},
}}

// Container is for a member that runs in Docker.
var Container = &Group{"Container", []Attribute{
	{"container_name", text, "", Observed, "Default: `etcd-NAME`. Not with `default_service_name`, which makes it `etcd`"},
	{"port", list, "", Observed, "Ports to publish, as for `docker run --publish`, or as the Chef cookbook's `2379/tcp4:2379`. " +
		"On the host's network it has no effect, and causes a warning. Default: none for a service, and both ports for a cluster's member"},
	{"network_mode", text, "", Observed, "`host` (the default), `bridge` or the name of a Docker network"},
	{"host_data_path", text, "", Observed, "The member's data directory on the host. With it, `data_dir` is the path inside the container. " +
		"Default: `data_dir`, or `/var/lib/etcd/NAME`"},
	{"volumes", list, "", 0,
		"More mounts, as `SOURCE:TARGET[:OPTIONS]`. SOURCE is an absolute path or a volume's name. Each TARGET may appear once"},
}}

var member = &Group{"Every member", []Attribute{
	{"etcd_bin", text, "", 0, "An etcd program that is already on the host. Not with the attributes of a [download](#download)"},
	{"default_service_name", boolean, "false", Observed, "The unit is named `etcd` instead of `etcd-NAME`"},
	{"run_user", text, "", 0, "The host's user that etcd runs as. Default: `etcd`, created if missing. With `--root`, without root or " +
		"outside Linux, the default is the acting user and no user is created. In Docker it is the acting user too, so root under `sudo`"},
	{"service_timeout", timeout, "120s", 0, "How long etcdform waits for the member to serve. The member is not stopped after that time"},
	{"auto_restart", boolean, "true", 0, "Whether `apply` [restarts](services.md#restarts) a member that needs it. " +
		"With `false` the block is `waiting`, and `plan --detailed-exitcode` exits with 2, until you restart the member"},
	{"config_file", text, "", Observed, "A path that gets the settings as YAML, mode 0600, in place of flags. " +
		"etcdform owns the file: it refuses a path that holds someone else's, and removes the file with the member"},
	{"environment", mapping, "", 0, "Variables for etcd. An `ETCD_` variable for a setting that the block also has is refused"},
	{"http_proxy", list, "", 0, "Sets `HTTP_PROXY` for etcd"},
	{"https_proxy", list, "", 0, "Sets `HTTPS_PROXY` for etcd"},
	{"no_proxy", list, "", 0, "Sets `NO_PROXY` for etcd"},
	{"extra_flags", list, "", 0, "Items such as `--flag` or `--flag=value`, passed unchecked, for a newer etcd. Not with `config_file`, and not sensitive. " +
		"Neither this nor `environment` can set the name, directories, URLs, `initial_cluster*` or `force_new_cluster`, which the safety checks need"},
	{"unit_options", mapping, "", 0, "Directives for the `Service` section of the [systemd unit](services.md#systemd), or maps named `Unit` and `Service`. " +
		"A list repeats its directive. Sensitive values are refused, since any user of the host can read a unit"},
	{"etcdctl_client_cert_file", text, "", Observed,
		"The client certificate with which etcdform checks the member and takes the restart lock. Default: the member's own"},
	{"etcdctl_client_key_file", text, "", Observed, "The private key of that certificate"},
}}

var service = &Group{"Every service", []Attribute{
	{"node_name", text, "", Observed, "etcd's `--name`. Units and paths still use NAME. Default: NAME"},
	{"username", text, "", Observed, "The user with which etcdform checks the member and takes the restart lock, if auth is on"},
	{"password", text, "", Secret, "The password of `username`"},
}}

var clusterMember = &Group{"Every member of a cluster", []Attribute{
	installMethod, serviceManager, architecture,
	{"client_port", port, "2379", Observed, "The port for clients. They are also served on 127.0.0.1"},
	{"peer_port", port, "2380", Observed, "The port for the other members"},
	{"listen_address", text, "", Observed,
		"The IP address that etcd listens on, if the host does not have `address`, as behind NAT. Default: `address`"},
	{"username", text, "", Observed,
		"A user with the root role. Needed only if auth is on and etcdform does not have the client CA's private key"},
	{"password", text, "", Secret, "The password of `username`"},
}}

var lifetime = &Group{"Certificate lifetime", []Attribute{
	{"validity", timeout, "365d", 0, "How long a member's or a client's certificate is valid"},
	{"renew_before", duration, "30d", 0, "`apply` or `watch` renews a certificate this long before its end. The default is at most a third of `validity`"},
}}

var (
	installMethod = Attribute{"install_method", oneOf(providers.Auto, providers.Binary, providers.Docker, providers.None), providers.Auto,
		Observed, "How etcd is installed. `none` installs nothing, and takes no attribute of a [download](#download)"}
	serviceManager = Attribute{"service_manager", oneOf(providers.Auto, providers.Systemd, providers.Docker, providers.Process), providers.Auto,
		Observed, "What runs the member"}
	architecture = Attribute{"architecture", text, "", 0, "From the Chef cookbook. It has no effect"}
)

// Settings are etcd's flags. Package flags has their types and defaults, and decodes them.
var Settings = settings()

func settings() *Group {
	// These say where a member and its data are, how to reach it, and which cluster it belongs to.
	observed := regexp.MustCompile(`_(urls|file|dir)$|^(initial_|discovery|proxy)|auto_tls$|client_cert_auth$`)
	g := &Group{Title: "etcd's settings"}
	for _, name := range flags.Names() {
		a := Attribute{Name: name, Type: text}
		switch {
		case flags.IsSecret(name):
			a.Traits = Secret
		case observed.MatchString(name):
			a.Traits = Observed
		}
		g.Attributes = append(g.Attributes, a)
	}
	return g
}
