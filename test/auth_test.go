package test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const (
	// These passwords start with rootPassword, so that one search finds any of them.
	appPassword, newPassword = rootPassword + "-app", rootPassword + "-new"

	cheapHashes                = "bcrypt_cost = 4"
	appRole, appUser, mainAuth = "etcd_role.app", "etcd_user.app", "etcd_auth.main"
)

var (
	withPassword = set("password", appPassword)
	withRoot     = set("root_password", rootPassword)
	asApp        = set("username", "app") + "\n" + withPassword
)

// authBlocks declares the role app, the user app and auth.
func authBlocks(via, user, auth string) string {
	return block("etcd_role", "app", via, "permission {", set("prefix", "/app/"), set("access", "readwrite"), "}",
		"permission {", set("key", "/app/"), set("access", "read"), "}") +
		block("etcd_user", "app", via, `roles = ["app"]`, user) +
		block("etcd_auth", "main", via, auth)
}

func (m member) via() string { return set("endpoints", m.clientURL()) }

// byHand runs etcdctl.
func (o *operator) byHand(command string) *result {
	o.t.Helper()
	return o.ctl(strings.Fields(command)...)
}

func logsIn(t *testing.T, c *clientv3.Client, user, password string) bool {
	t.Helper()
	return call(t, func(ctx context.Context) (bool, error) {
		_, err := c.Authenticate(ctx, user, password)
		if etcd.Denied(err) {
			return false, nil
		}
		return err == nil, err
	})
}

func deniesAnonymous(t *testing.T, anonymous *clientv3.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := anonymous.Get(ctx, "/k")
	equal(t, fmt.Sprint("an anonymous read is denied: ", err), etcd.Is(err, rpctypes.ErrUserEmpty), true)
}

func TestAuthOnServices(t *testing.T) {
	t.Parallel()
	for _, version := range []string{rig.V36, rig.V34} {
		t.Run(version, func(t *testing.T) { testAuthOnServices(t, set("etcd_bin", rig.Etcd(t, version)+"/etcd")) })
	}
}

func testAuthOnServices(t *testing.T, program string) {
	ms, o := freeMembers(t, 1), onThisMachine(t)
	anonymous, via := ms.client(t), ms[0].via()
	with := func(t *testing.T, user, auth string, settings ...string) *operator {
		return o.in(t).configure(ms.services(append(settings, program, cheapHashes)...), authBlocks(via, user, auth), ms.key("/k", set("value", "v")))
	}

	step(t, "on a server that the run creates", func(t *testing.T) {
		o := with(t, withPassword, withRoot)
		o.plan().changed(appRole, appUser, mainAuth).hides(rootPassword)
		o.apply("--verbose").changed(appRole, appUser, mainAuth).hides(rootPassword)
		deniesAnonymous(t, anonymous)
		o.converged()
	})

	step(t, "drift", func(t *testing.T) {
		o := with(t, withPassword, withRoot)
		for _, drift := range [][2]string{
			{appUser, "user delete app"},
			{appUser, "user grant-role app root"},
			{appRole, "role grant-permission app readwrite /app/"},
			{appRole, "role grant-permission app read / --prefix"},
			{appRole, "role delete app"},
			{mainAuth, "auth disable"},
		} {
			o.byHand(drift[1]).exits(0)
			o.plan().changed(drift[0])
			o.apply().changed(drift[0])
			o.apply().unchanged()
		}
		deniesAnonymous(t, anonymous)
	})

	step(t, "passwords", func(t *testing.T) {
		for _, password := range []string{set("password", newPassword), "", withPassword} {
			o := with(t, password, withRoot)
			o.apply().changed(appUser).hides(rootPassword)
			o.apply().unchanged()
			equal(t, "the first password works", logsIn(t, anonymous, "app", appPassword), password == withPassword)
		}
	})

	step(t, "a key whose user is about to change", func(t *testing.T) {
		as := func(password string) *operator {
			return o.in(t).configure(ms.services(program, cheapHashes), authBlocks(via, password, withRoot),
				ms.key("/app/k", set("value", "v"), set("username", "app"), password))
		}
		const remark = "cannot be read until its user"
		as(withPassword).apply().exits(0)
		o := as(set("password", newPassword))
		o.run("plan").exits(0).says(remark)
		o.apply().changed(appUser).hides(remark)
		as(withPassword).apply().changed(appUser)
	})

	step(t, "a password that changes while auth is off", func(t *testing.T) {
		with(t, withPassword, "enabled = false").apply().exits(1).advises(advice.Words("keep root_password in etcd_auth beside enabled = false"))
		with(t, withPassword, withRoot+"\nenabled = false").apply().changed(mainAuth)
		equal(t, "/k", get(t, anonymous, "/k"), "v")
		with(t, set("password", newPassword), "enabled = false").apply().says("cannot check passwords").unchanged()
		with(t, set("password", newPassword), withRoot).apply().changed(appUser, mainAuth)
		equal(t, "the new password works", logsIn(t, anonymous, "app", newPassword), true)
		deniesAnonymous(t, anonymous)
	})

	step(t, "a restart, and a target", func(t *testing.T) {
		o := with(t, withPassword, withRoot, "snapshot_count = 5000")
		o.apply("--target", ms[0].address()).changed(ms[0].address())
		o.apply("--target", `etcd_key["/k"]`).unchanged()
		o.run("status").exits(0).says("leader")
	})

	step(t, "a new root password", func(t *testing.T) {
		with(t, withPassword, set("root_password", newPassword)).apply().exits(1).
			advises(advice.Words("if root_password is new, give etcd_auth username")).hides(rootPassword)
		o := with(t, withPassword, set("root_password", newPassword)+"\n"+asRoot)
		o.apply().changed(mainAuth)
		o.apply().unchanged()
		equal(t, "the new password works", logsIn(t, anonymous, "root", newPassword), true)
	})

	step(t, "delete and destroy", func(t *testing.T) {
		login := []string{via, set("username", "root"), set("login_password", newPassword)}
		o := o.in(t)
		o.configure(block("etcd_user", "other", append(login, `roles = ["absent"]`)...)).refuses("not declared and does not exist")
		o.configure(block("etcd_user", "app", append(login, set("action", "delete"))...)).apply().changed(appUser).hides(rootPassword)
		o.configure(authBlocks(via, withPassword, set("root_password", newPassword))).apply().changed(appUser)
		o.destroy().unchanged()
		o.destroy("--delete-data").changed(appRole, appUser, mainAuth)
		users := call(t, func(ctx context.Context) (*clientv3.AuthUserListResponse, error) { return anonymous.UserList(ctx) })
		equal(t, "users left", len(users.Users), 0)
	})
}

func TestAuthOnClusters(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{true, false} {
		t.Run(fmt.Sprint("tls=", secure), func(t *testing.T) {
			ms, o := freeMembers(t, 2), onThisMachine(t)
			settings := []string{cheapHashes, tlsBlock(fmt.Sprint("enabled = ", secure))}
			key := func(name string, login ...string) string {
				return block("etcd_key", name, append(login, inCluster, set("value", "v"))...)
			}
			data := authBlocks(inCluster, withPassword, withRoot) + key("/k") + key("/app/k", asApp)

			// The run that turns auth on has connected before, when anybody could.
			o.configure(ms[:1].cluster(settings...)).apply().changed()
			o.configure(ms[:1].cluster(settings...), data, key("/other", asApp))
			o.apply().exits(1).has(`etcd_key["/app/k"]`, "changed").has(`etcd_key["/other"]`, "failed").says("permission denied")

			o.configure(ms[:1].cluster(settings...), data).byHand("user delete app").exits(0)
			o.plan().changed(appUser)
			o.configure(ms.cluster(settings...), data).apply().changed(mainCluster, appUser)
			o.configure(ms[:1].cluster(append(settings, "snapshot_count = 5000")...), data).apply("--yes").changed(mainCluster)
			o.converged()
			o.run("status").exits(0).says("leader")

			auth := set("root_password", newPassword)
			if !secure {
				o.configure(ms[:1].cluster(append(settings, "snapshot_count = 5000")...), authBlocks(inCluster, withPassword, "enabled = false"),
					key("/app/k", asApp))
				o.run("plan").exits(1).says("keep root_password")
				auth += "\n" + asRoot
			}
			o.configure(ms[:1].cluster(append(settings, "snapshot_count = 5000")...), authBlocks(inCluster, withPassword, auth), key("/k"))
			o.apply().changed(mainAuth).hides(rootPassword)
			o.converged()
			o.destroy("--delete-data").changed(mainCluster)
		})
	}
}

func TestAuthKilledWhileTurningOn(t *testing.T) {
	t.Parallel()
	ms, server, o := freeMembers(t, 1), onThisMachine(t), onThisMachine(t)
	server.configure(ms.services(cheapHashes)).apply().changed()
	anonymous := ms.client(t)
	o.configure(authBlocks(ms[0].via(), withPassword, withRoot))
	killedAtSteps(t, o, func(t *testing.T) { o.in(t).destroy("--delete-data").exits(0) }, func(t *testing.T) {
		o.in(t).apply().exits(0)
		o.in(t).apply().unchanged()
		deniesAnonymous(t, anonymous)
		equal(t, "app logs in", logsIn(t, anonymous, "app", appPassword), true)
	})
}

func TestAuthIsHeldWhileMinorsAreMixed(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	var services []string
	for i, version := range []string{rig.V35, rig.V36} {
		services = append(services, ms.service(i, set("etcd_bin", rig.Etcd(t, version)+"/etcd")))
	}
	o.configure(services...).apply().changed()
	o.configure(authBlocks(ms[0].via(), withPassword, withRoot+"\nignore_failure = true"))
	o.apply().exits(1).has(mainAuth, "failed").says(`mix of etcd 3\.5 and 3\.6`).advises(advice.Words("finish the upgrade, then apply again"))
	c := ms.client(t)
	roles := call(t, func(ctx context.Context) (*clientv3.AuthRoleListResponse, error) { return c.RoleList(ctx) })
	equal(t, "the role was made", slices.Contains(roles.Roles, "app"), false)

	put(t, c, "/kept", "yes")
	o.configure(ms.services(set("etcd_bin", rig.Etcd(t, rig.V36)+"/etcd"))).apply().changed(ms[0].address())
	o.configure(authBlocks(ms[0].via(), withPassword, withRoot)).apply().changed(appRole, appUser, mainAuth)
	equal(t, "/kept", get(t, ms.clientAs(t, "root", rootPassword), "/kept"), "yes")
}

func TestAuthLeavesNoPasswordOnAHost(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms, o := membersOn(h, 1), onHost(t, h, "root")
	for _, setting := range []string{"", "snapshot_count = 5000"} {
		o.configure(ms.services(cheapHashes, setting), authBlocks(ms[0].via(), withPassword, withRoot))
		o.apply("--verbose").changed(ms[0].address()).hides(rootPassword)
	}
	for what, text := range map[string]string{
		"unit":    h.Sh("systemctl cat " + ms[0].unit()),
		"journal": h.Sh("journalctl --all -o cat"),
		"process": strings.Join(append(ms[0].proc("cmdline"), ms[0].proc("environ")...), " "),
		"files":   h.Sh("find /etc/etcdform " + o.dir + "/.etcdform -type f -exec cat {} +"),
	} {
		equal(t, "the "+what+" has a password", strings.Contains(text, rootPassword), false)
	}
}

// A follower that is asked to promote a learner forwards the call without the caller's certificate.
func TestAuthLetsALearnerBePromoted(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	auth := authBlocks(inCluster, withPassword, withRoot)
	o.configure(ms[:2].cluster(cheapHashes), auth).apply().changed()
	id := regexp.MustCompile(`(?m)^(\w+), started, ` + ms[1].name + `,`).FindStringSubmatch(o.byHand("member list").exits(0).stdout)
	if id == nil {
		t.Fatalf("member %s is not listed", ms[1].name)
	}
	o.byHand("move-leader " + id[1]).exits(0)
	o.configure(ms.cluster(cheapHashes), auth).apply().changed(mainCluster).says("promote")
	o.run("status").exits(0)
}
