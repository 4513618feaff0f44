package report

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdform/etcdform"
)

func download(p *Progress) {
	e := etcdform.Event{Kind: etcdform.StepBegan, Step: 1, Address: "etcd_installation.x", Summary: "install etcd"}
	p.Handle(e)
	e.Kind, e.Text, e.Done, e.Total = etcdform.StepProgressed, "downloading a long name", 1<<20, 4<<20
	p.Handle(e)
}

func TestPipedProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		p := NewProgress(Stream{Writer: &log}, ProgressOptions{})
		p.During(func() {
			download(p)
			time.Sleep(21 * time.Second)
			p.Handle(etcdform.Event{Kind: etcdform.StepEnded, Step: 1, Address: "etcd_installation.x", Summary: "install etcd"})
		})
		expect(t, log.String(), `
etcd_installation.x: downloading a long name (1.0 MiB of 4.0 MiB, 5s so far)
etcd_installation.x: downloading a long name (1.0 MiB of 4.0 MiB, 20s so far)
etcd_installation.x: install etcd (21s)

`)
	})
}

func TestLiveLinesFitAndAreErased(t *testing.T) {
	for columns := 4; columns <= 120; columns++ {
		var screen strings.Builder
		p := NewProgress(Stream{Writer: &screen}, ProgressOptions{Screen: func() (int, int) { return columns, 24 }})
		p.During(func() {
			download(p)
			p.tick()
		})
		line, _, _ := strings.Cut(screen.String(), "\n")
		if width(line) >= columns || columns >= 80 && !strings.Contains(line, "█████░") {
			t.Errorf("in %d columns: %s", columns, line)
		}
		if !strings.HasSuffix(screen.String(), eraseBelow) {
			t.Errorf("the live line was left: %q", screen.String())
		}
	}
}

func TestNothingLiveFollowsTheEnd(t *testing.T) {
	var screen strings.Builder
	p := NewProgress(Stream{Writer: &screen}, ProgressOptions{Screen: func() (int, int) { return 80, 24 }})
	download(p)
	p.tick()
	p.End()
	p.Say("goodbye")
	if !strings.HasSuffix(screen.String(), eraseBelow+"goodbye\n") {
		t.Errorf("the live line was left: %q", screen.String())
	}
}

func TestACauseIsLeftToTheSummary(t *testing.T) {
	for causes, want := range map[bool]string{false: "etcd_key.k: set k: failed\n", true: "etcd_key.k: set k: failed: denied\n"} {
		var log strings.Builder
		p := NewProgress(Stream{Writer: &log}, ProgressOptions{Causes: causes})
		p.Handle(etcdform.Event{Kind: etcdform.StepBegan})
		p.Handle(etcdform.Event{Kind: etcdform.StepEnded, Address: "etcd_key.k", Summary: "set k", Status: etcdform.Failed, Error: "denied"})
		expect(t, log.String(), want)
	}
}
