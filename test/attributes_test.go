package test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/contract"
	"github.com/etcdform/etcdform/test/rig"
)

// expressions are HCL by "BLOCK ATTRIBUTE", as in contract/language.txt. An empty one is left out.
type expressions map[string]string

func (e expressions) of(path string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(e)) {
		if name, ok := strings.CutPrefix(key, path+" "); ok && e[key] != "" {
			lines = append(lines, name+" = "+e[key])
		}
	}
	return strings.Join(lines, "\n  ")
}

func (e expressions) blocks() []string {
	return []string{
		block("backend", "local", e.of("backend")),
		block("host", "h1", e.of("host")),
		block("etcd_cluster", "main", tlsBlock(e.of("etcd_cluster.tls")), block("member", "etcd0", "on = host.h1", e.of("etcd_cluster.member"))),
		block("etcd_certificate", "app", e.of("etcd_certificate")),
		block("etcd_backup", "often", e.of("etcd_backup")),
		block("etcd_prefix", "/app/", e.of("etcd_prefix")),
		block("etcd_role", "reader", e.of("etcd_role"), "permission {\n"+e.of("etcd_role.permission")+"\n}"),
		block("etcd_user", "app", e.of("etcd_user")),
		block("etcd_auth", "main", e.of("etcd_auth")),
	}
}

// A trial is a value for an attribute, and what the plan then shows.
type trial struct {
	value, shows string
	// beside are other attributes of the block that must change with it, as name and value.
	beside []string
	// onlyLogin leaves out etcd_auth, whose login would be tried first.
	onlyLogin bool
}

// sharedTrials are for attributes that many blocks have. Where a plan cannot show a good value, they give a bad one;
// internal/run checks on etcd_key and the services that the good ones arrive.
var sharedTrials = map[string]trial{
	"retries":        {value: "-1", shows: "retries"},
	"retry_delay":    {value: `"soon"`, shows: "retry_delay"},
	"ignore_failure": {value: `"perhaps"`, shows: "ignore_failure"},
	"timeout":        {value: `"soon"`, shows: "timeout"},
	"cluster":        {value: "host.h1", shows: "etcd_cluster"},
	"on":             {value: "host.h1", shows: "on does not apply|cluster or on"},
	"host":           {value: `"localhost"`, shows: "cluster or host"},
	"port":           {value: "2379", shows: "cluster or port"},
	"scheme":         {value: `"https"`, shows: "cluster or scheme"},
	"endpoints":      {value: `["localhost:2379"]`, shows: "cluster or endpoints"},
	"ca_file":        {value: `"ca.crt"`, shows: "cluster or ca_file"},
	"cert_file":      {value: `"ca.crt"`, shows: "cluster or cert_file"},
	"key_file":       {value: `"ca.key"`, shows: "cluster or key_file"},
	"username":       {value: `"stranger"`, shows: "authentication failed", beside: []string{"password", `"wrong"`}, onlyLogin: true},
	"password":       {value: `"wrong"`, shows: "authentication failed", beside: []string{"username", `"root"`}, onlyLogin: true},
	"action":         {value: `"delete"`, shows: "delete"},
}

var trials = map[string]trial{
	"backend path": {value: `"ca.crt"`, shows: `ca\.crt`},

	"host address":          {value: quote(rig.OperatorAddress), shows: regexp.QuoteMeta(rig.OperatorAddress + ":22")},
	"host port":             {value: "2222", shows: ":2222"},
	"host user":             {value: `"guest"`, shows: "guest"},
	"host sudo":             {value: "false", shows: "root|denied"},
	"host sudo_password":    {value: `"wrong-one"`, shows: "sudo_password", beside: []string{"user", `"guest"`}},
	"host jump":             {value: quote(rig.OperatorAddress), shows: "jump host"},
	"host identity_file":    {value: `"ca.key"`, shows: `refused.*ca\.key`},
	"host known_hosts_file": {value: `"no-hosts"`, shows: "not known"},

	"etcd_cluster.member address":        {value: `"127.0.0.1"`, shows: "restart etcd0"},
	"etcd_cluster.tls enabled":           {value: "false", shows: "TLS is off"},
	"etcd_cluster.tls extra_sans":        {value: `["etcd.example.com"]`, shows: "names changed"},
	"etcd_cluster.tls validity":          {value: `"20d"`, shows: "renew"},
	"etcd_cluster.tls renew_before":      {value: `"400d"`, shows: "renew", beside: []string{"validity", `"500d"`}},
	"etcd_cluster.tls ca_cert_file":      {value: `"ca.crt"`, shows: "another client CA", beside: []string{"ca_key_file", `"ca.key"`}},
	"etcd_cluster.tls ca_key_file":       {value: `"other.key"`, shows: "CA cannot be used", beside: []string{"ca_cert_file", `"ca.crt"`}},
	"etcd_cluster.tls peer_ca_cert_file": {value: `"ca.crt"`, shows: "another peer CA", beside: []string{"peer_ca_key_file", `"ca.key"`}},
	"etcd_cluster.tls peer_ca_key_file":  {value: `"other.key"`, shows: "CA cannot be used", beside: []string{"peer_ca_cert_file", `"ca.crt"`}},

	"etcd_cluster.tls ca_generation":   {value: "2", shows: "ends the rotation"},
	"etcd_cluster.tls keep_old_ca":     {value: "true", shows: "old CAs stay valid", beside: []string{"ca_generation", "2"}},
	"etcd_cluster.tls allow_plaintext": {value: "true", shows: "cannot be made optional"},

	"etcd_certificate generation":   {value: "2", shows: "revoke the certificates"},
	"etcd_certificate on":           {value: "host.h1", shows: "/srv/app", beside: []string{"directory", `"/srv/app"`}},
	"etcd_certificate directory":    {value: `"elsewhere"`, shows: "elsewhere"},
	"etcd_certificate common_name":  {value: `"stranger"`, shows: "names changed"},
	"etcd_certificate ca_file":      {value: `"root.pem"`, shows: "root.pem"},
	"etcd_certificate cert_file":    {value: `"app.pem"`, shows: "app.pem"},
	"etcd_certificate key_file":     {value: `"app-key.pem"`, shows: "app-key.pem"},
	"etcd_certificate reload":       {value: `["absent.service"]`, shows: "absent.service", beside: []string{"on", "host.h1", "directory", `"/srv/app"`}},
	"etcd_certificate owner":        {value: `"nobody"`, shows: "nobody"},
	"etcd_certificate validity":     {value: `"20d"`, shows: "renew"},
	"etcd_certificate renew_before": {value: `"400d"`, shows: "renew", beside: []string{"validity", `"500d"`}},

	"etcd_backup schedule":  {value: `"2098-01-01"`, shows: "2098"},
	"etcd_backup directory": {value: `"/srv/elsewhere"`, shows: "elsewhere"},
	"etcd_backup keep":      {value: "321", shows: "321"},

	"etcd_prefix prefix":    {value: `"/elsewhere/"`, shows: "/elsewhere/name"},
	"etcd_prefix values":    {value: `{ name = "second" }`, shows: "second"},
	"etcd_prefix directory": {value: `"tree"`, shows: "/app/leaf", beside: []string{"values", ""}},
	"etcd_prefix prune":     {value: "true", shows: "/app/stray"},
	"etcd_prefix sensitive": {value: "true", shows: "sensitive", beside: []string{"values", `{ name = "second" }`}},

	"etcd_role.permission access": {value: `"write"`, shows: "write"},
	"etcd_role.permission prefix": {value: `"/elsewhere/"`, shows: "/elsewhere/"},
	"etcd_role.permission key":    {value: `"/single"`, shows: "/single", beside: []string{"prefix", ""}},

	"etcd_user password":       {value: `"another"`, shows: "password"},
	"etcd_user roles":          {value: `["root"]`, shows: `\+ role root`},
	"etcd_user username":       {value: `"stranger"`, shows: "authentication failed", beside: []string{"login_password", `"wrong"`}, onlyLogin: true},
	"etcd_user login_password": {value: `"wrong"`, shows: "authentication failed", beside: []string{"username", `"root"`}, onlyLogin: true},
	// These are tried only when root_password fails, as in TestAuthOnServices.
	"etcd_auth username":      {value: `"root"`, shows: "password"},
	"etcd_auth password":      {value: `"former"`, shows: "username"},
	"etcd_auth enabled":       {value: "false", shows: "auth off"},
	"etcd_auth root_password": {value: `"another"`, shows: "password"},
}

func trialOf(path, name string) (trial, bool) {
	if own, ok := trials[path+" "+name]; ok {
		return own, true
	}
	if path == "backend" {
		// The tests of internal/record give these to the backends that take them.
		return trial{value: `"any"`, shows: name + " does not apply"}, true
	}
	shared, ok := sharedTrials[name]
	return shared, ok
}

// These blocks need a live cluster to plan. TestNoAttributeIsIgnored, in internal/run, walks the others.
// A store has no bearing on a plan: TestEachKindOfStore and TestS3Credentials use its attributes. Nor has maintenance: see TestDefragIfNeeded.
func TestEveryAttributeShowsInThePlan(t *testing.T) {
	t.Parallel()
	elsewhere := regexp.MustCompile(`^(SETTINGS|etcd_(installation|service)\w*|etcd_key|etcd_cluster(\.member|\.maintenance)?|etcd_backup_store\S*) `)
	lab := rig.NewLab(t, 1)
	ms, o := membersAcross(lab.Hosts), overSSH(t, lab, "ops")
	o.put(o.sshFile("config"), nil)
	base := expressions{
		"host address": quote(ms[0].ip), "host user": `"ops"`, "host identity_file": quote(lab.KeyFile),
		"etcd_certificate cluster": mainCluster, "etcd_certificate directory": `"app"`,
		"etcd_backup cluster": mainCluster, "etcd_backup schedule": quote(rarely),
		"etcd_prefix cluster": mainCluster, "etcd_prefix values": `{ name = "first" }`,
		"etcd_role cluster": mainCluster, "etcd_role.permission prefix": `"/app/"`, "etcd_role.permission access": `"read"`,
		"etcd_user cluster": mainCluster, "etcd_user password": `"quince-41c"`,
		"etcd_auth cluster": mainCluster, "etcd_auth root_password": quote(rootPassword),
	}
	ca := newAuthority(t, "own", time.Now().AddDate(10, 0, 0))
	o.writePair("ca", ca)
	o.write("other.key", string(newAuthority(t, "other", time.Now().AddDate(10, 0, 0)).key))
	o.write("tree/leaf", "green")
	o.configure(base.blocks()...).apply().changed(mainCluster)
	put(t, ms.secureClient(t), "/app/stray", "yes")
	plain := o.run("plan", "--detailed-exitcode").exits(0)

	for _, key := range contract.Listed(t, "language") {
		if _, own := trials[key]; !own && elsewhere.MatchString(key) {
			continue
		}
		t.Run(key, func(t *testing.T) {
			path, name, _ := strings.Cut(key, " ")
			trial, ok := trialOf(path, name)
			must(t, unless(ok, "this attribute has no trial"))
			must(t, unless(!regexp.MustCompile("(?i)"+trial.shows).MatchString(plain.stdout+plain.stderr), "the plan shows %q without it", trial.shows))
			edited := maps.Clone(base)
			edited[key] = trial.value
			for pair := range slices.Chunk(trial.beside, 2) {
				edited[path+" "+pair[0]] = pair[1]
			}
			blocks := edited.blocks()
			if trial.onlyLogin {
				blocks = slices.DeleteFunc(blocks, func(b string) bool { return strings.HasPrefix(b, "etcd_auth") })
			}
			r := o.in(t).configure(blocks...).run("plan", "--detailed-exitcode").says(trial.shows)
			if r.code == 0 {
				r.fail("the plan neither changes anything nor fails")
			}
		})
	}
}
