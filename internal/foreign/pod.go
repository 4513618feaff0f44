package foreign

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
)

// A manifest is as much of a static pod as a takeover needs.
type manifest struct {
	file     string
	Metadata struct{ Namespace string }
	Spec     struct {
		HostNetwork bool
		Containers  []podContainer
		Volumes     []struct {
			Name     string
			HostPath struct{ Path string }
		}
	}
}

type podContainer struct {
	Name, Image, WorkingDir string
	Command, Args           []string
	Env                     []struct{ Name, Value string }
	VolumeMounts            []struct{ Name, MountPath, SubPath string }
	Resources               struct{ Limits map[string]string }
	LivenessProbe           *struct{}
}

// parseManifest gives no containers for a file that is not a pod, which the kubelet passes over too.
func parseManifest(text []byte) (m manifest) {
	_ = yaml.Unmarshal(text, &m)
	return m
}

var podVariable = regexp.MustCompile(`\$\((\w+)\)`)

// launch returns how the kubelet starts the pod's etcd.
func (m manifest) launch() (l launch, in podContainer, ok bool) {
	for _, in := range m.Spec.Containers {
		c := Command{Argv: slices.Concat(in.Command, in.Args), Dir: in.WorkingDir}
		if len(in.Command) == 0 && in.Name == "etcd" && !isServer(c.Argv) {
			c.Argv = append([]string{"etcd"}, c.Argv...)
		}
		values := map[string]string{}
		for _, v := range in.Env {
			c.Env = append(c.Env, v.Name+"="+v.Value)
			values["$("+v.Name+")"] = v.Value
		}
		for i, arg := range c.Argv {
			c.Argv[i] = podVariable.ReplaceAllStringFunc(arg, func(reference string) string { return cmp.Or(values[reference], reference) })
		}
		if c, ok = c.Unwrap(); ok {
			return launch{Command: c, contained: true, mounts: m.mounts(in)}, in, true
		}
	}
	return l, in, false
}

func (m manifest) mounts(in podContainer) (mounts []providers.Mount) {
	for _, mount := range in.VolumeMounts {
		for _, v := range m.Spec.Volumes {
			if v.Name == mount.Name && path.IsAbs(v.HostPath.Path) {
				mounts = append(mounts, providers.Mount{Source: path.Join(v.HostPath.Path, mount.SubPath), Target: path.Clean(mount.MountPath)})
			}
		}
	}
	return mounts
}

// manifests reads every file that a kubelet of the host takes for a static pod, which includes copies such as etcd.yaml.bak.
func (f *finder) manifests(ctx context.Context) ([]manifest, error) {
	dirs := []string{"/etc/kubernetes/manifests"}
	for _, kubelet := range f.processes.named("kubelet") {
		var config struct{ StaticPodPath string }
		if file := kubelet.flagValue("--config"); file != "" {
			text, err := f.machine.ReadFile(ctx, absolute(kubelet.dir, file))
			if host.UnlessAbsent(err) != nil {
				return nil, err
			}
			// A kubelet does not start from a file that it cannot read.
			_ = yaml.Unmarshal(text, &config)
		}
		if dir := cmp.Or(kubelet.flagValue("--pod-manifest-path"), config.StaticPodPath); dir != "" {
			dirs = append(dirs, absolute(kubelet.dir, dir))
		}
	}
	slices.Sort(dirs)
	var files []string
	for _, dir := range slices.Compact(dirs) {
		names, err := f.machine.ReadDir(ctx, dir)
		if host.UnlessAbsent(err) != nil {
			return nil, err
		}
		for _, name := range names {
			if !strings.HasPrefix(name, ".") {
				files = append(files, path.Join(dir, name))
			}
		}
	}
	return parallel.TryMap(files, func(file string) (manifest, error) {
		text, err := readScript(ctx, f.machine, file)
		m := parseManifest([]byte(text))
		m.file = file
		return m, err
	})
}

// A pod is an etcd as its manifests define it.
type pod struct {
	*Etcd
	mounts []providers.Mount
}

func (f *finder) pods(ctx context.Context) (pods []pod, err error) {
	all, err := f.manifests(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range all {
		l, in, ok := m.launch()
		if !ok {
			continue
		}
		e, err := l.read(ctx, f.machine)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(pods, func(p pod) bool { return p.DataDir() == e.DataDir() }); at >= 0 {
			pods[at].Owner.Manifests = append(pods[at].Owner.Manifests, m.file)
			pods[at].Forces = pods[at].Forces || e.Forces
			continue
		}
		e.Owner.Manifests, e.Image, e.User, e.Restart, e.Origin = []string{m.file}, in.Image, "root", "always", Kubeadm
		e.Refusal = cmp.Or(f.refusePod(m, all), e.Refusal)
		for _, resource := range slices.Sorted(maps.Keys(in.Resources.Limits)) {
			e.drop(resource + " limit of " + in.Resources.Limits[resource])
		}
		if in.LivenessProbe != nil {
			e.drop("liveness probe")
		}
		pods = append(pods, pod{e, l.mounts})
	}
	return pods, nil
}

func (f *finder) stoppedPods(ctx context.Context) (stopped []*Etcd, err error) {
	pods, err := f.pods(ctx)
	for _, p := range pods {
		stopped = append(stopped, p.Etcd)
	}
	return stopped, err
}

// inPod describes a process in a container that is not Docker's own.
func (f *finder) inPod(ctx context.Context, p process) (*Etcd, error) {
	if refusal := refusePlatform(p.argv); refusal != nil {
		return &Etcd{Refusal: refusal}, nil
	}
	pods, err := f.pods(ctx)
	if err != nil {
		return nil, err
	}
	for _, defined := range pods {
		e, err := p.launch(defined.mounts).read(ctx, f.machine)
		if err != nil {
			return nil, err
		}
		if e.DataDir() != defined.DataDir() || e.Settings.Text("listen_peer_urls") != defined.Settings.Text("listen_peer_urls") {
			continue
		}
		e.Owner, e.Image, e.Dropped, e.Restart, e.Origin = defined.Owner, defined.Image, defined.Dropped, defined.Restart, defined.Origin
		e.compare(defined.Etcd)
		e.Refusal = cmp.Or(defined.Refusal, e.Refusal)
		return e, nil
	}
	return &Etcd{Refusal: change.Refuse("process %d runs in a container that is neither Docker's nor a static pod's, "+
		"as under Podman or in a pod that Kubernetes schedules", p.pid)}, nil
}
