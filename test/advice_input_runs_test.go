package test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/record/local"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// gatedKeys write NAME/enter, wait until NAME/gate is "open", and write NAME/leave.
func gatedKeys(ms members, name string) string {
	return ms.key("enter", set("key", name+"/enter"), set("value", "1")) +
		ms.key("gate", set("key", name+"/gate"), set("action", "watch"), set("value", "open"), set("timeout", "1h"), "depends_on = [etcd_key.enter]") +
		ms.key("leave", set("key", name+"/leave"), set("value", "1"), "depends_on = [etcd_key.gate]")
}

func awaitGatedRun(t *testing.T, c *clientv3.Client, name string) {
	t.Helper()
	rig.Eventually(t, patience, "the run to begin", func() error { return unless(get(t, c, name+"/enter") != absent, "not yet") })
}

// stalledPipe returns the writing end of a pipe that is full, and that nobody reads.
func stalledPipe(t *testing.T) *os.File {
	t.Helper()
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(r.Close(), w.Close())) })
	for written := 0; written == 0; {
		must(t, w.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		if written, err = w.Write(make([]byte, 2<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the pipe took %d bytes: %v", written, err)
		}
	}
	return w
}

func TestAdviceOnRunsThatMeetOrStop(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	o.configure(ms.services()).apply().changed()
	c := ms.client(t)

	step(t, "interrupted once", func(t *testing.T) {
		o := onThisMachine(t).configure(gatedKeys(ms, "/once"))
		run := o.start("apply")
		awaitWatcher(t, ms[0])
		must(t, run.cmd.Process.Signal(os.Interrupt))
		run.wait().exits(1).advises(advice.Words("which may be partly made. Run the same command again"))
		put(t, c, "/once/gate", "open")
		o.run("apply").exits(0)
		ms.serve(t, "/once/leave", "1")
	})
	step(t, "interrupted twice", func(t *testing.T) {
		o := onThisMachine(t).configure(gatedKeys(ms, "/twice"))
		// The run cannot print its result, so the first interrupt does not end it.
		cmd := o.command(o.binary, "apply", o.dir, "--root", o.root, "--json")
		run := &process{t: t, cmd: cmd, done: make(chan struct{})}
		cmd.Stdout, cmd.Stderr = stalledPipe(t), &run.stderr
		must(t, cmd.Start())
		go func() {
			defer close(run.done)
			_ = cmd.Wait() // wait reports the exit code
		}()
		defer run.kill()
		awaitGatedRun(t, c, "/twice")
		rig.Eventually(t, patience, "the run to end", func() error {
			return unless(errors.Is(cmd.Process.Signal(os.Interrupt), os.ErrProcessDone), "it still runs")
		})
		run.wait().exits(1).advises(advice.Words("run the command again to finish its work"))
		put(t, c, "/twice/gate", "open")
		o.apply().changed()
		ms.serve(t, "/twice/leave", "1")
	})
	step(t, "another run has the host", func(t *testing.T) {
		holder := o.in(t).configure(ms.services(), gatedKeys(ms, "/host")).start("apply")
		awaitGatedRun(t, c, "/host")
		late := o.in(t)
		late.dir += "-late"
		late.configure(ms.services(), ms.key("/late", set("value", "1")))
		late.apply().exits(1).advises(advice.Words("run again when that has ended, or wait for it with --lock-timeout"))
		waiting := late.start("apply", "--json", "--lock-timeout", "2m")
		put(t, c, "/host/gate", "open")
		holder.wait().exits(0)
		waiting.wait().changed(`etcd_key["/late"]`)
		late.apply().unchanged()
	})
	step(t, "another run has written the record", func(t *testing.T) {
		backend := etcdBackend(ms, set("prefix", "/unlocked/"), "lock = false")
		o := onThisMachine(t).configure(backend, gatedKeys(ms, "/stale"))
		slow := o.start("apply")
		awaitGatedRun(t, c, "/stale")
		onThisMachine(t).configure(backend, ms.key("/quick", set("value", "1"))).apply().changed()
		put(t, c, "/stale/gate", "open")
		slow.wait().exits(1).advises(advice.Words("another run has written it meanwhile: run the command again"))
		o.apply().unchanged()
		o.configure(backend, ms.key("enter", set("key", "/stale/enter"), set("value", "1"))).apply().says(`etcd_key.leave was applied`)
	})
	step(t, "a key is where the lock belongs", func(t *testing.T) {
		const lock = "/taken/locks/default"
		put(t, c, lock, "an application's")
		key := ms.key("/locked", set("value", "1"))
		o := onThisMachine(t).configure(etcdBackend(ms, set("prefix", "/taken/")), key)
		o.apply().exits(1).advises(advice.Words("delete it, or choose another prefix")).says(lock)
		onThisMachine(t).configure(etcdBackend(ms, set("prefix", "/free/")), key).apply().changed()
		ms.serve(t, lock, "an application's")
		call(t, func(ctx context.Context) (*clientv3.DeleteResponse, error) { return c.Delete(ctx, lock) })
		o.apply().unchanged()
	})
}

func TestAdviceOnTheRecord(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	dir := filepath.Join(o.dir, "record")
	base := block("backend", "local", set("path", dir)) + ms.cluster(tlsBlock("enabled = false"))
	key := func(name string) string { return block("etcd_key", name, inCluster, set("value", "1")) }
	o.configure(base, key("/kept")).apply().changed()
	put(t, ms.client(t), "/written", "1")
	files, err := filepath.Glob(dir + "/default*.json")
	must(t, err)
	equal(t, "records", len(files), 1)
	path := files[0]
	intact := readFile(t, path)

	step(t, "damaged", func(t *testing.T) {
		o := o.in(t)
		for _, mend := range []func(){
			func() { o.put(path, intact) },
			func() { must(t, os.Rename(path, path+".damaged")) },
		} {
			o.put(path, intact[:len(intact)/2])
			o.apply().exits(1).advises(advice.Words("restore a copy, or move it away and apply"))
			mend()
			o.converged()
			equal(t, "the record exists", exists(path), true)
		}
	})
	// No newer etcdform exists to run. It must find its record as it left it, and the same record opens once its format
	// is one that the program reads.
	step(t, "newer", func(t *testing.T) {
		o, newer := o.in(t), bytes.Replace(intact, []byte(`"format": 1`), []byte(`"format": 2`), 1)
		o.put(path, newer)
		o.leavesAlone(func() { o.apply().exits(1).advises(advice.Words("): upgrade etcdform")) })
		left := readFile(t, path)
		equal(t, "the record", string(left), string(newer))
		o.put(path, intact)
		o.converged()
	})
	step(t, "an entry says too little", func(t *testing.T) {
		o := o.in(t)
		o.configure(base, key("/kept"), key("/vague")).apply().changed()
		backend := local.Backend{Dir: dir, Root: o.root}
		stored, err := backend.Get(t.Context(), "default")
		must(t, err)
		for i, entry := range stored.Resources {
			if strings.Contains(entry.Address, "/vague") {
				stored.Resources[i].Key = nil
			}
		}
		must(t, backend.Put(t.Context(), "default", stored))
		o.configure(base, key("/kept")).prune().exits(1).advises(advice.Words("use the etcdform that applied it, or put the block back and apply once"))
		o.configure(base, key("/kept"), key("/vague")).apply().unchanged()
		o.configure(base, key("/kept")).prune().changed()
		ms.serve(t, "/vague", absent)
	})
	ms.serve(t, "/written", "1")
}

func TestAdviceOnAForgottenLogin(t *testing.T) {
	t.Parallel()
	ms := runningServer(t)
	enableAuth(t, ms.client(t))
	c, o := ms.clientAs(t, "root", rootPassword), onThisMachine(t)
	o.configure(ms.key("/gone", asRoot, set("value", "1"))).apply().changed()
	o.configure("").prune().exits(1).advises(advice.Words(`or put this block back with action = "delete"`))
	o.configure(ms.key("/gone", asRoot, set("action", "delete"))).apply().changed()
	equal(t, "/gone", get(t, c, "/gone"), absent)
	o.configure("").prune().exits(0)
}

func TestAdviceOnALostOrForgottenHost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h, o, ms := lab.Hosts[0], overSSH(t, lab, "root"), membersAcross(lab.Hosts)
	server, c := hostBlock(h)+ms.services(on(h)), ms.client(t)

	step(t, "the connection is lost", func(t *testing.T) {
		o := o.in(t).configure(server, gatedKeys(ms, "/cut"))
		run := o.start("apply")
		awaitGatedRun(t, c, "/cut")
		h.Sh(`for p in $(grep -sla '^sshd: root' /proc/[0-9]*/cmdline | cut -d/ -f3); do kill -KILL "$p"; done`)
		run.wait().exits(1).advises(advice.Words("and its lock with it, so the run stops: apply again"))
		put(t, c, "/cut/gate", "open")
		o.apply("--lock-timeout", "1m").changed("etcd_key.leave")
		ms.serve(t, "/cut/enter", "1")
	})
	step(t, "the host block is gone", func(t *testing.T) {
		o := o.in(t)
		o.configure("").prune().exits(1).advises(advice.Words("put that host block back until --prune has removed this"))
		o.configure(hostBlock(h)).prune().changed(ms[0].address())
		o.configure(server).apply().changed()
		ms.serve(t, "/cut/leave", "1")
	})
}
