package engine

import (
	"context"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/test/advice"
)

func TestLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, done atomic.Int32
		release := make(chan struct{})
		n := node(func(_ int, p *change.Plan) {
			for i := range 100 {
				began := false
				p.Add("a", strconv.Itoa(i), change.Change{Do: func(context.Context) error {
					running.Add(1)
					<-release
					began = true
					return nil
				}}, change.Change{Do: func(context.Context) error {
					if began {
						done.Add(1)
					}
					return nil
				}})
			}
			p.Add("a", "", change.Change{Do: func(context.Context) error {
				if done.Load() != 100 {
					t.Errorf("a change without a lane ran after %d lanes", done.Load())
				}
				return nil
			}})
		}, block("a"))
		go func() {
			synctest.Wait()
			if running.Load() != maxLanes {
				t.Errorf("%d lanes ran at once", running.Load())
			}
			close(release)
		}()
		expect(t, apply(t, n), "a unchanged")
	})
}

func TestSharedWork(t *testing.T) {
	for _, c := range []struct {
		errs            []error
		retries, starts int
		statuses        []Status
	}{
		{nil, 0, 1, []Status{Changed, Unchanged}},
		{[]error{errBroken}, 0, 1, []Status{Failed, Failed}},
		{[]error{errBroken}, 2, 2, []Status{Changed, Unchanged}},
	} {
		var w world
		asker := func(address string) *Node {
			return node(func(_ int, p *change.Plan) { p.Add(address, "", shared(w.change("user", c.errs...))) },
				Block{Address: address, Retries: c.retries})
		}
		outcomes := apply(t, asker("a"), asker("b")).Outcomes
		got := []Status{outcomes[0].Status, outcomes[1].Status}
		if slices.Sort(got); !slices.Equal(got, c.statuses) || len(w.started) != c.starts {
			t.Errorf("%+v: got %v after %d starts", c, got, len(w.started))
		}
	}
}

func TestProblemKeepsChanges(t *testing.T) {
	var w world
	expect(t, apply(t, node(func(_ int, p *change.Plan) {
		p.Fail("a", change.Errorf(change.Waiting, "peers"))
		p.Add("a", "", w.change("start"))
	}, block("a"))), "a waiting start")
}

func TestIgnoreFailureDoesNotHideAHold(t *testing.T) {
	var w world
	expect(t, apply(t, node(func(_ int, p *change.Plan) {
		p.Fail("a", change.Errorf(change.Held, "quorum"))
		p.Add("a", "", w.change("write", errBroken))
	}, Block{Address: "a", IgnoreFailure: true})), "a failed")
}

func TestFailedChangeStopsItsBlockAndDisruptions(t *testing.T) {
	var w world
	result := apply(t, node(func(_ int, p *change.Plan) {
		p.Add("a", "", w.change("write", errBroken), w.change("dropped"))
		p.Add("b", "", disruptive(w.change("restart")), w.change("dropped"))
		p.Add("c", "", w.change("harmless"))
	}, Block{Address: "a", IgnoreFailure: true}, block("b"), block("c")))
	expect(t, result, "a ignored", "b skipped", "c changed harmless")
	w.expect(t, "write", "harmless")
	if got := result.Outcomes[0].Action; got != "write" {
		t.Errorf("the action is %q", got)
	}
}

func roll(w *world, blocks ...Block) *Node {
	return node(func(_ int, p *change.Plan) {
		for _, b := range blocks {
			if w.count(b.Address) == 0 {
				p.Add(b.Address, "lane", disruptive(w.change(b.Address)))
			}
		}
	}, blocks...)
}

func TestDisruptionPlansAgain(t *testing.T) {
	var w world
	n := roll(&w, block("a"), block("b"))
	expect(t, apply(t, n), "a changed a#1", "b changed b#2")
	expectPlans(t, n, 3)
}

func TestDisruptionThatDoesNotConverge(t *testing.T) {
	var w world
	// Another program undoes each restart, up to this count.
	undone := math.MaxInt
	n := node(func(_ int, p *change.Plan) {
		if w.count("r") <= undone {
			p.Add("a", "", disruptive(w.change("r")))
		}
	}, block("a"))
	result := apply(t, n)
	expect(t, result, "a failed r#1 r#2 r#3 r#4")
	advice.Words("check for something else that changes the same thing").In(t, result.Outcomes[0].Err.Error())

	undone = w.count("r")
	if err := apply(t, n).Outcomes[0].Err; err != nil || w.count("r") != undone+1 {
		t.Errorf("without the other program: %d restarts, and %v", w.count("r")-undone, err)
	}
}

func TestOutdatedIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		moved := change.Errorf(change.Outdated, "moved")
		twice, always := w.simple(block("a"), moved, moved), w.simple(block("b"), slices.Repeat([]error{moved}, 99)...)
		expect(t, apply(t, twice, always, troubled(block("c"), moved)), "a changed a", "b failed", "c failed")
		expectPlans(t, twice, 3)
		expectPlans(t, always, maxOutdated+1)
	})
}

func TestRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		began := time.Now()
		n := node(func(_ int, p *change.Plan) {
			p.Add("a", "", w.change("a", errBroken, change.Errorf(change.Waiting, "peers")))
			p.Add("b", "", w.change("b"))
			if w.count("c") == 0 {
				p.Add("c", "", disruptive(w.change("c")))
			}
		}, Block{Address: "a", Retries: 2, RetryDelay: time.Minute}, block("b"), block("c"))
		result := apply(t, n)
		if got := w.started[:5]; !slices.Equal(got, []string{"a", "b", "a", "a", "c"}) {
			t.Errorf("started %v", got)
		}
		if got := result.Outcomes[2].Status; got != Changed || time.Since(began) != 2*time.Minute {
			t.Errorf("c is %s after %s", got, time.Since(began))
		}
	})
}

func TestRetriesEnd(t *testing.T) {
	var w world
	expect(t, apply(t, w.simple(Block{Address: "a", Retries: 1}, errBroken, errBroken)), "a failed")
	expect(t, apply(t, w.simple(Block{Address: "b", Retries: 1}, change.Refuse("no"))), "b failed")
	w.expect(t, "a", "a", "b")
}

func TestRetryOfAnotherBlockDoesNotLetARollGoOn(t *testing.T) {
	var w world
	expect(t, apply(t, node(func(_ int, p *change.Plan) {
		p.Add("a", "", w.change("a", errBroken))
		p.Add("b", "", w.change("b", errBroken))
		p.Add("c", "", disruptive(w.change("c")))
	}, block("a"), Block{Address: "b", Retries: 1}, block("c"))), "a failed", "b changed b", "c skipped")
}

func TestNotes(t *testing.T) {
	var w world
	result := apply(t, node(func(call int, p *change.Plan) {
		p.Notef("a", change.Remark, "always")
		p.Notef("a", change.Remark, "remark %d", call)
		p.Notef("a", change.Warning, "warning %d", call)
		if call == 1 {
			p.Notef("a", change.Hint, "hint")
			p.Add("a", "", disruptive(w.change("restart")))
		}
	}, block("a")))
	var got []string
	for _, note := range result.Outcomes[0].Notes {
		got = append(got, note.Text)
	}
	if want := []string{"always", "remark 1", "remark 2", "warning 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReplanningIsNoDisruption(t *testing.T) {
	var w world
	n := node(func(call int, p *change.Plan) {
		switch call {
		case 1:
			found := w.change("found")
			found.Replans = true
			p.Add("a", "", found, w.change("foreseen"))
		case 2:
			p.Add("a", "", disruptive(w.change("restart")))
		}
	}, block("a"))
	expect(t, apply(t, n), "a changed found restart#1")
}
