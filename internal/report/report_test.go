package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform"
)

// render returns both streams as a terminal interleaves them.
func render(verbose bool, show func(Printer)) string {
	var text strings.Builder
	show(Printer{Out: Stream{Writer: &text}, Err: Stream{Writer: &text}, Verbose: verbose})
	return text.String()
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func mixed() *etcdform.Result {
	return &etcdform.Result{
		Summary: etcdform.Summary{Changed: 1, Unchanged: 1, Waiting: 1, Failed: 1},
		Resources: []etcdform.Resource{
			{Address: "etcd_installation.x", Status: etcdform.Unchanged},
			{Address: "etcd_service.a", Host: "local", Status: etcdform.Changed, Changes: []etcdform.Change{
				{Summary: "write /new", Diff: "--- /new\n+++ /new\n@@ -0,0 +1,2 @@\n+one\n+two\n"},
				{Summary: "update /old", Diff: "--- /old\n+++ /old\n@@ -1 +1 @@\n-x\n+\x1b[2J\n"},
				{Summary: "restart etcd-a", Disruption: 1},
			}, Notes: []etcdform.Note{
				{Kind: etcdform.Remark, Text: "systemd runs here"},
				{Kind: etcdform.Warning, Text: "no TLS"},
				{Kind: etcdform.Hint, Text: "Reach it at :2379"},
			}},
			{Address: "etcd_service.b", Status: etcdform.Waiting, Reason: "no peers"},
			{Address: "etcd_key.k", Host: "local", Status: etcdform.Failed, Action: "set k", Error: "denied\ngive a password"},
		},
	}
}

const mixedProblems = `
Warning: etcd_service.a: no TLS

Error: etcd_key.k
  host:    local
  action:  set k
  cause:   denied
           give a password
`

func TestPlan(t *testing.T) {
	expect(t, render(false, func(p Printer) { p.Plan(mixed()) }), `
1 disruptive step:
  1. restart etcd-a  etcd_service.a

~ etcd_service.a  will change, on local
    # systemd runs here
    • write /new  (2 lines)
    • update /old
        @@ -1 +1 @@
        -x
        +\x1b[2J
    ! restart etcd-a  (disruptive step 1)

… etcd_service.b  waiting
    no peers

✗ etcd_key.k  failed, on local
`+mixedProblems+`
Plan failed: 1 to change, 1 unchanged, 1 waiting, 1 failed.
`)
	if got := render(true, func(p Printer) { p.Plan(mixed()) }); !strings.Contains(got, "+two") {
		t.Errorf("a verbose plan lacks the new file:\n%s", got)
	}
}

func TestApplied(t *testing.T) {
	expect(t, render(false, func(p Printer) { p.Applied(mixed(), "etcdform destroy") }), `
· etcd_installation.x  unchanged
✓ etcd_service.a       changed   3 changes
    # systemd runs here
… etcd_service.b       waiting
    no peers
✗ etcd_key.k           failed
`+mixedProblems+`
Apply failed: 1 changed, 1 unchanged, 1 waiting, 1 failed.

Reach it at :2379
`)
	first := mixed()
	first.Resources[1].Changes = []etcdform.Change{{Summary: "start etcd-a", Founds: true}}
	got := render(false, func(p Printer) { p.Applied(first, "etcdform destroy") })
	if !strings.HasSuffix(got, "To remove it all, data included:\n  etcdform destroy\n") {
		t.Errorf("a first run does not say how to remove it:\n%s", got)
	}
}

func TestARollShowsItsDiffOnce(t *testing.T) {
	var roll []etcdform.Change
	for i, member := range [][2]string{{"a", "200"}, {"b", "200"}, {"c", "300"}} {
		roll = append(roll, etcdform.Change{
			Summary: "restart " + member[0], Disruption: i + 1,
			Diff: fmt.Sprintf("--- /%[1]s\n+++ /%[1]s\n@@ -1 +1,2 @@\n+ops=%[2]s\n name=%[1]s\n", member[0], member[1]),
		})
	}
	result := &etcdform.Result{
		Summary:   etcdform.Summary{Changed: 1},
		Resources: []etcdform.Resource{{Address: "etcd_cluster.main", Status: etcdform.Changed, Changes: roll}},
	}
	expect(t, render(false, func(p Printer) { p.Plan(result) }), `
3 disruptive steps:
  1. restart a  etcd_cluster.main
  2. restart b  etcd_cluster.main
  3. restart c  etcd_cluster.main

~ etcd_cluster.main  will change
    ! restart a  (disruptive step 1)
        @@ -1 +1,2 @@
        +ops=200
         name=a
    ! restart b  (disruptive step 2)
        the same diff as in step 1
    ! restart c  (disruptive step 3)
        @@ -1 +1,2 @@
        +ops=300
         name=c

Plan: 1 to change.
`)
	if got := render(true, func(p Printer) { p.Plan(result) }); !strings.Contains(got, "name=b") {
		t.Errorf("a verbose plan lacks a diff:\n%s", got)
	}
}

func TestLongAddressesKeepTheColumns(t *testing.T) {
	result := &etcdform.Result{Summary: etcdform.Summary{Changed: 3}}
	for _, name := range []string{"a", "rather_long", "much_too_long_for_the_column"} {
		result.Resources = append(result.Resources,
			etcdform.Resource{Address: "etcd_key." + name, Status: etcdform.Changed, Changes: []etcdform.Change{{Summary: "set " + name}}})
	}
	var screen strings.Builder
	Printer{Out: Stream{Writer: &screen, Columns: 48}}.Finished(result, "Apply", "changed")
	expect(t, screen.String(), `
✓ etcd_key.a            changed   set a
✓ etcd_key.rather_long  changed   1 change
✓ etcd_key.much_too_long_for_the_column
                        changed   1 change

Apply complete: 3 changed.
`)
}

func TestNoChanges(t *testing.T) {
	result := &etcdform.Result{Summary: etcdform.Summary{Unchanged: 1}, Resources: []etcdform.Resource{
		{Address: "etcd_service.a", Status: etcdform.Unchanged, Notes: []etcdform.Note{{Kind: etcdform.Hint, Text: "hint"}}},
	}}
	expect(t, render(false, func(p Printer) { p.Applied(result, "etcdform destroy") }), `
· etcd_service.a  unchanged

No changes. 1 unchanged.

hint
`)
}

func TestThousandsAreSummarised(t *testing.T) {
	result := &etcdform.Result{}
	var log strings.Builder
	progress := NewProgress(Stream{Writer: &log}, ProgressOptions{})
	progress.During(func() {
		for i := range 5000 {
			address, kind, summary := fmt.Sprintf("etcd_key.k%d", i), "put", "set it"
			if i == 4000 {
				kind, summary = "delete", "delete it"
			}
			result.Resources = append(result.Resources,
				etcdform.Resource{Address: address, Status: etcdform.Changed, Changes: []etcdform.Change{{Kind: kind, Summary: summary}}})
			progress.Handle(etcdform.Event{Kind: etcdform.StepBegan})
			progress.Handle(etcdform.Event{
				Kind: etcdform.StepEnded, Address: address, ChangeKind: kind, Summary: summary, Status: etcdform.Changed,
			})
		}
	})
	for _, got := range []string{
		log.String(),
		render(false, func(p Printer) { p.Plan(result) }),
		render(false, func(p Printer) { p.Applied(result, "") }),
	} {
		if strings.Count(got, "\n") > 60 || !strings.Contains(got, "delete it") || !strings.Contains(got, "and 4,9") {
			t.Errorf("badly summarised:\n%.3000s", got)
		}
	}
	if got := render(true, func(p Printer) { p.Plan(result) }); strings.Count(got, "set it") != 4999 {
		t.Error("a verbose plan leaves changes out")
	}
}

func TestStatus(t *testing.T) {
	expiry := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
	result := &etcdform.StatusResult{Clusters: []etcdform.Cluster{{Name: "main", Members: []etcdform.Member{
		{Name: "a", Host: "local", Version: "3.6.17", Role: "leader", Health: "healthy", DBSize: 20480, CertificateExpiry: &expiry},
		{Name: "b", Host: "local", Health: "stopped", Detail: "it exited"},
	}}}}
	expect(t, render(false, func(p Printer) { p.Status(result) }), `
Cluster main: unhealthy

MEMBER  HOST   VERSION  ROLE    HEALTH   ALARMS  DB SIZE  CERT UNTIL
a       local  3.6.17   leader  healthy  -       20 KiB   2030-01-02
b       local  -        -       stopped  -       -        -

! b: it exited
`)
	result.Clusters[0].Members[1] = etcdform.Member{
		Name: strings.Repeat("长", 20), Role: "follower", Health: "unreachable", Alarms: []string{"NOSPACE", "CORRUPT"},
	}
	var screen strings.Builder
	Printer{Out: Stream{Writer: &screen, Columns: 80}}.Status(result)
	expect(t, screen.String(), `
Cluster main: unhealthy

MEMBER      VERSION  ROLE      HEALTH       ALARMS           DB SIZE  CERT UNTIL
a           3.6.17   leader    healthy      -                20 KiB   2030-01-02
长长长长长长长长长长长长长长长长长长长长
            -        follower  unreachable  NOSPACE,CORRUPT  -        -
`)
	if piped := render(false, func(p Printer) { p.Status(result) }); !strings.Contains(piped, strings.Repeat("长", 20)+"  -        follower") {
		t.Errorf("a piped row is not whole:\n%s", piped)
	}
}

func TestStatusWithoutMembersHasNoTable(t *testing.T) {
	result := &etcdform.StatusResult{Clusters: []etcdform.Cluster{{Name: "main", Problems: []string{"it has not been created"}}}}
	expect(t, render(true, func(p Printer) { p.Status(result) }), `
Cluster main: unhealthy

! it has not been created
`)
}

func TestAReasonToSkipIsGivenOnce(t *testing.T) {
	result := &etcdform.Result{Resources: []etcdform.Resource{{Address: "etcd_key.other", Status: etcdform.Skipped,
		Reason: "another reason"}}}
	for i := range 20 {
		result.Resources = append(result.Resources,
			etcdform.Resource{Address: fmt.Sprint("etcd_key.k", i), Status: etcdform.Skipped, Reason: "no member runs"})
	}
	for _, show := range []func(Printer){func(p Printer) { p.Plan(result) }, func(p Printer) { p.Applied(result, "") }} {
		got := render(false, show)
		if strings.Count(got, "no member runs") != 1 || !strings.Contains(got, "19 more") || !strings.Contains(got, "another reason") {
			t.Errorf("got:\n%s", got)
		}
		if got := render(true, show); !strings.Contains(got, "etcd_key.k19") {
			t.Errorf("verbose:\n%s", got)
		}
	}
}

func TestDestroyCountsWhatItRemoved(t *testing.T) {
	result := &etcdform.Result{
		Resources: []etcdform.Resource{
			{Address: "etcd_service.a", Status: etcdform.Changed, Changes: []etcdform.Change{{Summary: "stop it"}}},
		},
		Summary: etcdform.Summary{Changed: 1},
	}
	if got := render(false, func(p Printer) { p.Finished(result, "Destroy", "removed") }); !strings.HasSuffix(got, "Destroy complete: 1 removed.\n") {
		t.Error(got)
	}
}
