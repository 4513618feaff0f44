package test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// A liveChange is an edit that etcdform carries out in phases.
type liveChange struct {
	name string
	// from and to get the version, unless to has another.
	from, to changeFiles
	versions []string
	// kinds are the steps for three members.
	kinds string
	// remember is called before the edit, and returns the check for after it.
	remember func(*changingCluster) func()
	// oldFiles is in the refusal of the files from before.
	oldFiles advice.Words
	// secure is how the writer connects, and docker says that the hosts need Docker.
	secure, docker bool
}

const roll = " restart restart restart "

var (
	everyMinor = []string{rig.V35, rig.V36, rig.V37}

	rotation = liveChange{
		name: "rotation", to: changeFiles{tls: "ca_generation = 2"}, versions: everyMinor, secure: true,
		kinds:    roll + "rotate_ca rotate_ca rotate_ca" + roll + "rotate_ca",
		oldFiles: advice.Words("an old CA never comes back"),
		remember: func(c *changingCluster) func() {
			ca, peerCA, app := c.ca("ca"), c.ca("peer-ca"), c.app()
			return func() {
				c.ms.letsIn(c.t, "the old certificate", &app, false)
				c.ms.letsIn(c.t, "the new certificate", new(c.app()), true)
				for _, m := range c.ms {
					equal(c.t, "the old peer CA opens "+m.name, m.answers(c.t, m.peerPort, new(peerCA.issue(c.t, leaf("peer", m.ip, "127.0.0.1")))), false)
					peer := c.ca("peer-ca").issue(c.t, leaf("peer", m.ip, "127.0.0.1"))
					equal(c.t, "the new peer CA opens "+m.name, m.answers(c.t, m.peerPort, &peer), true)
				}
				c.holdsNone("the old client CA's key", ca.key)
				c.holdsNone("the old peer CA's key", peerCA.key)
				equal(c.t, "what the client trusts", string(readFile(c.t, filepath.Join(c.dir, "app/ca.crt"))), string(c.ca("ca").cert))
			}
		},
	}
	revocation = liveChange{
		name: "revocation", to: changeFiles{app: "generation = 2"}, versions: everyMinor, secure: true, kinds: "revoke" + roll,
		oldFiles: advice.Words("have been revoked. Use the newer files"),
		remember: func(c *changingCluster) func() {
			app := c.app()
			return func() {
				c.ms.letsIn(c.t, "the revoked certificate", &app, false)
				c.ms.letsIn(c.t, "the new certificate", new(c.app()), true)
			}
		},
	}
	toHTTPS = liveChange{
		name: "https", from: changeFiles{tls: "enabled = false"}, to: changeFiles{tls: "allow_plaintext = true"}, versions: everyMinor, kinds: roll + roll,
		oldFiles: advice.Words("TLS cannot be turned off in a live cluster"),
		remember: func(c *changingCluster) func() {
			return func() {
				c.ms.letsIn(c.t, "plain HTTP", nil, true)
				c.ms.letsIn(c.t, "a certificate", new(c.app()), true)
				for _, m := range c.ms {
					equal(c.t, "plain HTTP opens the peer port of "+m.name, m.answers(c.t, m.peerPort, nil), false)
				}
			}
		},
	}
	toHTTPSOnly = liveChange{
		name: "https only", from: toHTTPS.to, to: changeFiles{tls: "allow_plaintext = false"}, versions: everyMinor, secure: true, kinds: roll,
		oldFiles: advice.Words("TLS cannot be made optional again"),
		remember: func(c *changingCluster) func() {
			c.ms.letsIn(c.t, "plain HTTP", nil, true)
			return func() { c.ms.letsIn(c.t, "plain HTTP", nil, false) }
		},
	}
	downgradeTo35, downgradeTo36 = downgrade(rig.V36, rig.V35), downgrade(rig.V37, rig.V36)

	dataMove = move("data_dir", "/srv/it's data", "/srv/it's data/NAME/member/snap/db", "/var/lib/etcd/NAME/member.aside-*/snap/db")
	logMove  = move("wal_dir", "/srv/log", "/srv/log/NAME/*.wal", "/var/lib/etcd/NAME/member/wal.aside-*/*.wal")

	toDocker  = managerMove("", set("service_manager", "docker"), 3)
	toSystemd = managerMove(set("service_manager", "docker"), set("service_manager", "systemd"), 0)

	liveChanges = []liveChange{rotation, revocation, toHTTPS, toHTTPSOnly, downgradeTo35, downgradeTo36, dataMove, logMove, toDocker, toSystemd}
)

func downgrade(from, to string) liveChange {
	return liveChange{
		name: "downgrade to " + to, to: changeFiles{version: to, cluster: "allow_downgrade = true"}, versions: []string{from}, secure: true,
		kinds: "snapshot downgrade" + roll, oldFiles: advice.Words("To upgrade to this very release again"),
		remember: func(c *changingCluster) func() {
			return func() {
				c.run("status").exits(0).says(strings.Repeat(`(?s).*`+to, 3)).hides("downgrade")
				equal(c.t, "a snapshot from before", len(c.dataFiles("*/snapshots/before-*-etcd-"+from+".db")) > 0, true)
			}
		},
	}
}

func move(setting, dir, copied, renamed string) liveChange {
	return liveChange{
		name: "move of " + setting, to: changeFiles{cluster: "allow_move = true" + eachMember + set(setting, dir+"/NAME")}, versions: everyMinor, secure: true,
		kinds: "move_data move_data move_data", oldFiles: advice.Words("Or set allow_move = true in the cluster"),
		remember: func(c *changingCluster) func() {
			return func() {
				for _, m := range c.ms {
					find := func(pattern string) []string {
						found, err := filepath.Glob(c.pathOn(m, strings.ReplaceAll(pattern, "NAME", m.name)))
						must(c.t, err)
						return found
					}
					// Where etcd could not replace the directory, the log is one level down.
					equal(c.t, "the copy of "+m.name, len(find(copied))+len(find(strings.Replace(copied, "/*", "/wal/*", 1))) > 0, true)
					equal(c.t, "the old data of "+m.name, len(find(renamed)) > 0, true)
					equal(c.t, "what is left of an earlier copy", len(find(dir+"/NAME*staged"))+len(find(dir+"/NAME/*staged")), 0)
					equal(c.t, m.name+" runs on the copy", strings.Contains(strings.Join(c.running()[m.name].args, " "), dir+"/"+m.name), true)
				}
			}
		},
	}
}

func managerMove(from, to string, containers int) liveChange {
	return liveChange{
		name: "move with " + to, from: changeFiles{cluster: from}, to: changeFiles{cluster: "allow_move = true\n" + to}, versions: everyMinor,
		secure: true, docker: true, kinds: roll, oldFiles: advice.Words("If the move is meant, set allow_move = true"),
		remember: func(c *changingCluster) func() {
			return func() {
				var found, units int
				for _, m := range c.ms {
					found += len(strings.Fields(m.host.Sh("docker ps -aq")))
					units += len(strings.Fields(m.host.Sh("find /etc/systemd/system -name " + m.unit() + " -type f")))
				}
				equal(c.t, "containers and units", [2]int{found, units}, [2]int{containers, 3 - containers})
			}
		},
	}
}

func (e liveChange) at(version string) liveChange {
	e.from.version, e.to.version = version, cmp.Or(e.to.version, version)
	return e
}

func (e liveChange) inLab(t *testing.T) *changingCluster {
	if e.docker {
		return changingInLab(t, rig.WithDocker)
	}
	return changingInLab(t)
}

// anywhere gets by with processes on this machine where it can.
func (e liveChange) anywhere(t *testing.T) *changingCluster {
	if e.docker {
		return e.inLab(t)
	}
	return changingHere(t)
}

// eachChange runs a test on a sample of n changes, or on all. Each gets one of its versions, or with everyVersion all.
func eachChange(t *testing.T, n int, everyVersion bool, test func(*testing.T, liveChange)) {
	for _, e := range sampleOf(t, n, liveChanges) {
		versions := []string{e.versions[testRandom(t).IntN(len(e.versions))]}
		if everyVersion && allSteps() {
			versions = e.versions
		}
		for _, version := range versions {
			t.Run(fmt.Sprint(e.name, " on ", version), func(t *testing.T) {
				if allSteps() {
					t.Parallel()
				}
				test(t, e.at(version))
			})
		}
	}
}

func TestEachLiveChange(t *testing.T) {
	t.Parallel()
	eachChange(t, 2, true, func(t *testing.T, e liveChange) {
		c := e.inLab(t).create(e.from)
		check := e.remember(c)
		c.serving(e.secure, func() {
			c.leavesAlone(func() { equal(t, "planned steps", c.use(e.to).plan().exits(0).kinds(), strings.Fields(e.kinds)) })
			equal(t, "steps", c.apply().changed(mainCluster).kinds(), strings.Fields(e.kinds))
		})
		check()
		c.converged()

		c.leavesAlone(func() { c.use(e.from).apply().exits(1).advises(e.oldFiles) })
		if e.name != toHTTPSOnly.name {
			c.leavesAlone(func() { c.released().apply().exits(1).says("format 2") })
		}

		c.use(e.to)
		for _, m := range c.ms {
			m.host.Crash()
		}
		for _, m := range c.ms {
			m.host.Boot()
		}
		c.run("status", "--wait", "1m").exits(0)
		c.isWell()
		check()
	})
}

func TestALiveChangeKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	eachChange(t, 1, false, func(t *testing.T, e liveChange) {
		c := e.anywhere(t)
		outer := c.operator
		var w *writer
		var check func()
		// A saved plan only adds refusals, so this shows that a plain apply finishes too.
		outer.crashing = []string{"apply", "--plan", c.planFile()}
		killedAtSteps(t, outer, func(t *testing.T) {
			c.operator = outer.in(t)
			check, w = e.remember(c.create(e.from)), startWriter(t, c.client(e.secure))
			c.use(e.to).withCrashPoints().plan("--out", c.planFile()).exits(0)
		}, func(*testing.T) {
			c.withCrashPoints().apply("--plan", c.planFile()).exits(0)
			w.finish()
			check()
			c.converged()
		})
		c.operator = outer
	})
}

// Each run is killed at the first point at which none has been killed yet, so one change meets all its kills in a row.
func TestALiveChangeKilledAgainAndAgain(t *testing.T) {
	t.Parallel()
	eachChange(t, 1, false, func(t *testing.T, e liveChange) {
		c := e.anywhere(t).create(e.from)
		check, crashing := e.remember(c), c.use(e.to).withCrashPoints()
		crashing.plan("--out", c.planFile()).exits(0)
		crashing.env = []string{"ETCDFORM_CRASH_UNLESS=" + filepath.Join(c.dir, "passed")}
		var passed string
		c.serving(e.secure, func() {
			for {
				c.write("passed", passed)
				r := crashing.apply("--plan", c.planFile())
				if r.code != -1 {
					r.exits(0)
					return
				}
				points := crashPoint.FindAllString(r.stderr, -1)
				_, point, _ := strings.Cut(points[len(points)-1], ": ")
				passed += point + "\n"
				must(t, unless(strings.Count(passed, "\n") < 1000, "the runs do not end:\n%s", passed))
			}
		})
		t.Logf("killed %d times", strings.Count(passed, "\n"))
		check()
		c.converged()
	})
}

func TestALiveChangeWithAMemberDown(t *testing.T) {
	t.Parallel()
	eachChange(t, 1, false, func(t *testing.T, e liveChange) {
		c := e.inLab(t).create(e.from)
		check, lost := e.remember(c), c.ms[0].host
		others := liveCluster{operator: c.operator, lab: &rig.Lab{Hosts: c.lab.Hosts[1:]}}
		c.use(e.to)
		withoutOne := func() *result {
			lost.Crash()
			running := others.running()
			r := c.apply().exits(1)
			equal(t, "members restarted while one is down", others.restartedSince(running), 0)
			lost.Boot()
			rig.Eventually(t, patience, "the member to serve", func() error {
				return unless(c.run("status", "--json").health()[c.ms[0].name] == "healthy", "it does not")
			})
			return r
		}
		c.serving(e.secure, func() {
			switch r := withoutOne(); e.name {
			case rotation.name:
				r.advises(advice.Words("A rotation begins only when it can reach"))
			case toHTTPS.name:
				r.advises(advice.Words("The move to https begins only when it can reach"))
			}
			// The followers have had their first turn.
			c.killedOn("transfer leadership")
			withoutOne()
			c.isWell()
		})
		check()
	})
}
