package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// instanceMetadata is a mock of EC2's service. It counts the requests.
func instanceMetadata(t *testing.T, server *rig.S3) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); {
		case r.URL.Path == "/latest/api/token":
			fmt.Fprint(w, "session")
		case r.Header.Get("X-aws-ec2-metadata-token") != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
			fmt.Fprint(w, "backups")
		default:
			fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": %q}`,
				server.AccessKey, server.SecretKey, time.Now().Add(time.Hour).Format(time.RFC3339))
		}
	}))
	t.Cleanup(mock.Close)
	return mock.URL, requests
}

func TestS3Credentials(t *testing.T) {
	t.Parallel()
	server := rig.StartS3(t, rig.Disk(t, 0))
	c := newStoredCluster(t, onS3(server))
	metadata, requests := instanceMetadata(t, server)
	c.env = append(c.env, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+metadata)
	good := c.with(t, c.recipients, keepOnlyNewest).push()
	// using has a block with these lines, and without those of the store that start with one of the prefixes.
	using := func(env []string, without string, lines ...string) *operator {
		place := slices.DeleteFunc(c.store.place(), func(line string) bool { return slices.Contains(strings.Fields(without), strings.Fields(line)[0]) })
		o := c.in(t).configure(c.ms.cluster(), block("etcd_backup_store", "offsite", slices.Concat(place, lines, []string{c.recipients})...))
		o.env = slices.Concat(c.env, env)
		return o
	}
	login := []string{set("access_key", server.AccessKey), set("secret_key", server.SecretKey)}
	variables := []string{"AWS_ACCESS_KEY_ID=" + server.AccessKey, "AWS_SECRET_ACCESS_KEY=" + server.SecretKey}

	refused := advice.Words("correct those in")
	using(nil, "", login[0], set("secret_key", "wrong-secret")).run("snapshot push", "-v").exits(1).advises(refused).says("access_key and secret_key").
		hides("wrong-secret")
	using([]string{"AWS_ACCESS_KEY_ID=stranger", variables[1]}, "").run("snapshot list").exits(1).advises(refused).says("AWS_ACCESS_KEY_ID").
		hides(server.SecretKey)
	using(variables[:1], "").run("snapshot push").exits(1).says("only one of")
	using(nil, "").run("snapshot push").exits(1).advises(advice.Words("there are no credentials"))
	using(nil, "ca_file", login...).run("snapshot push").exits(1).advises(advice.Words("set ca_file to that CA's certificate"))
	using(nil, "", append(login, set("region", "elsewhere"))...).run("snapshot push").exits(1).says("region")
	absent := using(nil, "url", append(login, set("url", "s3://absent"))...)
	absent.run("snapshot push").exits(1).advises(advice.Words("create it, or correct url"))
	must(t, os.Mkdir(filepath.Join(filepath.Dir(server.Dir), "absent"), 0o755))
	absent.push()
	equal(t, "backups", using(nil, "", login...).provenIDs(), []string{good})

	using(variables, "").push()
	using(append(variables, "AWS_ENDPOINT_URL="+server.URL, "AWS_CA_BUNDLE="+server.CAFile, "AWS_REGION=us-east-1"), "endpoint ca_file").push()
	file := filepath.Join(filepath.Dir(c.dir), ".aws/credentials")
	c.put(file, []byte("[backups]\naws_access_key_id = "+server.AccessKey+"\n"+server.SecretKey+"\n"))
	using([]string{"AWS_PROFILE=backups"}, "").run("snapshot push").exits(1).says("NAME = VALUE").hides(server.SecretKey)
	c.put(file, []byte("[backups]\r\naws_access_key_id = "+server.AccessKey+"\r\naws_secret_access_key = "+server.SecretKey+"\r\n"))
	using([]string{"AWS_PROFILE=backups"}, "").push()
	using([]string{"AWS_PROFILE=other"}, "").run("snapshot push").exits(1).says(`profile "other"`)

	using([]string{"AWS_EC2_METADATA_DISABLED=true"}, "", "instance_role = true").run("snapshot push").exits(1).says("forbids")
	equal(t, "requests to the metadata service before a block asks for it", requests.Load(), 0)
	using(nil, "", "instance_role = true").run("snapshot push", "-v").exits(0).hides(server.SecretKey)
	must(t, unless(requests.Load() > 0, "the role was not used"))

	o := using(nil, "", login...)
	o.run("plan", "--out", filepath.Join(c.dir, "saved")).exits(0)
	o.apply().unchanged()
	out, _ := o.command("grep", "-rlF", server.SecretKey, c.root, c.dir, c.store.dir).Output() // the output tells
	equal(t, "files with the secret", strings.TrimSpace(string(out)), filepath.Join(c.dir, "main.hcl"))
}

func TestS3InTrouble(t *testing.T) {
	t.Parallel()
	type fault func(w http.ResponseWriter, r *http.Request) (handled bool)
	var injected atomic.Pointer[fault]
	inject := func(t *testing.T, f fault) {
		injected.Store(&f)
		t.Cleanup(func() { injected.Store(nil) })
	}
	direct := rig.StartS3(t, rig.Disk(t, 0))
	c := newStoredCluster(t, onS3(direct.Behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if f := injected.Load(); f == nil || !(*f)(w, r) {
			server.ServeHTTP(w, r)
		}
	})))
	c.fill(10)
	c = c.with(t, c.recipients, keepOnlyNewest)
	good := c.push()
	// failing injects a fault into the first requests that match.
	failing := func(t *testing.T, times int32, matches func(*http.Request) bool, answer http.HandlerFunc) {
		var met atomic.Int32
		inject(t, func(w http.ResponseWriter, r *http.Request) bool {
			if !matches(r) || met.Add(1) > times {
				return false
			}
			answer(w, r)
			return true
		})
		t.Cleanup(func() { must(t, unless(met.Load() > 0, "no request met the fault")) })
	}
	const always = 1 << 30
	secondPart := func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == "2" }
	cut := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyN(io.Discard, r.Body, 1000) // the connection ends either way
		panic(http.ErrAbortHandler)
	}
	slowDown := func(w http.ResponseWriter, _ *http.Request) { answerS3(w, http.StatusServiceUnavailable, "SlowDown") }
	denied := func(w http.ResponseWriter, _ *http.Request) { answerS3(w, http.StatusForbidden, "AccessDenied") }
	isManifest := func(method string) func(*http.Request) bool {
		return func(r *http.Request) bool { return r.Method == method && strings.HasSuffix(r.URL.Path, ".json") }
	}
	fails := func(name string, matches func(*http.Request) bool, answer http.HandlerFunc, check func(*result)) {
		step(t, name, func(t *testing.T) {
			before := c.store.objects(t)
			failing(t, always, matches, answer)
			check(c.in(t).run("snapshot push").exits(1))
			equal(t, "objects", c.store.objects(t), before)
		})
		equal(t, "the latest", c.verify("--latest", "--json").exits(0).snapshot().ID, good)
	}

	fails("an upload is cut each time", secondPart, cut, func(r *result) { r.says("upload s3://.*the connection to .* failed") })
	fails("the manifest is refused", isManifest(http.MethodPut), denied, func(r *result) { r.says(`upload .*\.json: access is denied`) })
	fails("throttling does not end", isManifest(http.MethodPut), slowDown, func(r *result) { r.advises(advice.Words("the server throttles requests")) })
	step(t, "an upload is cut twice", func(t *testing.T) {
		failing(t, 2, secondPart, cut)
		good = c.in(t).push()
	})
	step(t, "every third request is throttled", func(t *testing.T) {
		var count atomic.Int32
		failing(t, always, func(*http.Request) bool { return count.Add(1)%3 == 0 }, slowDown)
		good = c.in(t).push()
		equal(t, "backups", c.in(t).provenIDs(), []string{good})
		c.in(t).verify("--latest").exits(0)
	})
	step(t, "a push is killed in its upload", func(t *testing.T) {
		o, pushing := c.in(t), make(chan *process, 1)
		failing(t, 1, secondPart, func(http.ResponseWriter, *http.Request) { (<-pushing).kill() })
		killed := o.start("snapshot push")
		pushing <- killed
		killed.wait().exits(-1)
		equal(t, "backups", o.provenIDs(), []string{good})
		unfinished := func() []string {
			uploads, _ := filepath.Glob(filepath.Join(direct.Dir, ".sgwtmp/multipart/*/*")) // the pattern is valid
			return uploads
		}
		o.push()
		equal(t, "uploads that another run may be making", len(unfinished()), 1)
		yesterday := time.Now().Add(-25 * time.Hour)
		must(t, os.Chtimes(unfinished()[0], yesterday, yesterday))
		good = o.push()
		equal(t, "uploads a day later", unfinished(), nil)
	})
	step(t, "a download is cut", func(t *testing.T) {
		failing(t, always, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ".db.zst.age") }, func(w http.ResponseWriter, r *http.Request) {
			http.ServeFile(cutWriter{w}, r, filepath.Join(c.store.dir, good+".db.zst.age"))
		})
		c.in(t).verify("--latest").exits(1).says("download s3://.*unexpected EOF").hides("damaged")
	})
	step(t, "a manifest cannot be read, so nothing is pruned", func(t *testing.T) {
		failing(t, 1, isManifest(http.MethodGet), denied)
		r := c.in(t).run("snapshot push", "--json").changed(offsite).says("not pruned")
		equal(t, "backups", c.in(t).provenIDs(), []string{r.snapshot().ID, good})
	})
	step(t, "the credentials may only write", func(t *testing.T) {
		failing(t, always, func(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodDelete }, denied)
		good = c.in(t).run("snapshot push", "--json").changed(offsite).says("not pruned: list .*access is denied").snapshot().ID
	})
	c.verify("--id", good).exits(0)
	step(t, "the server never answers", func(t *testing.T) {
		failing(t, always, func(*http.Request) bool { return true }, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		verifying := c.in(t).start("snapshot verify", "--latest", "--json")
		c.in(t).run("status").exits(0).says("no answer in 10s")
		verifying.wait().exits(1).says("no answer in 30s", `"code": "unreachable"`)
	})
}

func TestAnUploadThatStalls(t *testing.T) {
	t.Parallel()
	c := newStoredCluster(t, onS3(rig.StartS3(t, rig.Disk(t, 0)).Behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPut {
			server.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // the server notices a closed connection only after the body
		<-r.Context().Done()
	})))
	c.run("snapshot push", "--json").exits(1).says("upload .* no answer in 1m0s", `"code": "unreachable"`)
	equal(t, "objects", c.store.objects(t), nil)
}

// cutWriter ends a response after its first write.
type cutWriter struct{ http.ResponseWriter }

func (w cutWriter) Write(p []byte) (int, error) {
	_, _ = w.ResponseWriter.Write(p) // the connection ends either way
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}
