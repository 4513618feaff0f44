# Adds containerd and the service of a standalone kubelet to a test host. Runs in a chroot, with sh -eu.
# The kubelet's binary is a layer of its own.

export DEBIAN_FRONTEND=noninteractive
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt-get update
apt-get install --yes --no-install-recommends containerd catatonit
apt-get clean
rm /usr/sbin/policy-rc.d

# No public registry is reachable, so the sandbox image is made here. catatonit is static, and -P only waits.
pause=rig.invalid/pause:1
work=$(mktemp -d)
cd "$work"
cp -L /usr/bin/catatonit pause
tar -cf layer.tar pause
cat >config.json <<JSON
{
	"architecture": "$(dpkg --print-architecture)",
	"os": "linux",
	"config": {"Entrypoint": ["/pause", "-P"]},
	"rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}
}
JSON
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$pause\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar -cf /usr/local/share/pause.tar manifest.json config.json layer.tar
cd /
rm -r "$work"

mkdir -p /etc/containerd/certs.d/10.77.0.1:5000
echo '[host."http://10.77.0.1:5000"]' >/etc/containerd/certs.d/10.77.0.1:5000/hosts.toml
cat >/etc/containerd/config.toml <<TOML
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause"
registry.config_path = "/etc/containerd/certs.d"
# AppArmor's profiles and the OOM killer belong to the kernel that the hosts share with this machine.
disable_apparmor = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
TOML
mkdir -p /etc/systemd/system/containerd.service.d
cat >/etc/systemd/system/containerd.service.d/rig.conf <<'UNIT'
[Unit]
Requires=rig-kernel.service
After=rig-kernel.service

[Service]
OOMScoreAdjust=0
ExecStartPre=
ExecStartPost=/usr/bin/ctr --namespace k8s.io images import /usr/local/share/pause.tar
UNIT

cat >/usr/local/sbin/rig-kernel <<'SCRIPT'
#!/bin/sh -eu
# systemd-nspawn mounts version 1 controllers read-only. The host has groups of its own in those of kubeletControllers;
# the other controllers are hidden.
for tree in $(findmnt --types cgroup --list --noheadings --output TARGET); do
	case ${tree##*/} in
	systemd) ;;
	blkio | cpu | cpuacct | cpu,cpuacct | cpuset | devices | freezer | memory | pids) mount -o remount,bind,rw "$tree" ;;
	*) umount "$tree" ;;
	esac
done

# The kubelet demands these values. The real settings are this machine's, so the kubelet reads plain files instead.
mkdir -p /run/rig-kernel
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	name=${setting%=*}
	echo "${setting#*=}" >"/run/rig-kernel/${name##*/}"
	mount --bind "/run/rig-kernel/${name##*/}" "/proc/sys/$name"
done

# The kubelet does not start without a kernel log to watch.
ln -sf null /dev/kmsg
SCRIPT
chmod +x /usr/local/sbin/rig-kernel
cat >/etc/systemd/system/rig-kernel.service <<'UNIT'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/sbin/rig-kernel
UNIT

cat >/usr/lib/systemd/system/kubelet.service <<'UNIT'
[Unit]
Description=Kubernetes node agent
After=containerd.service
Before=rig-ready.service

[Service]
ExecStart=/usr/bin/kubelet
RestartSec=10

[Install]
WantedBy=multi-user.target
UNIT

# kubeadm's guide keeps the configuration beside the drop-in, where systemd reads it too, and warns of each line.
dropins=/etc/systemd/system/kubelet.service.d
mkdir -p "$dropins" /etc/kubernetes/manifests
cat >"$dropins/20-etcd-service-manager.conf" <<UNIT
[Service]
Restart=always
ExecStart=
ExecStart=/usr/bin/kubelet --config=$dropins/kubelet.conf
UNIT
cat >"$dropins/kubelet.conf" <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: systemd
# There is no API server to ask about a client.
address: 127.0.0.1
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The kernel, the memory and the disk are this machine's: the kubelet neither tunes them nor evicts pods for them.
protectKernelDefaults: true
oomScoreAdj: 0
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 0%}
YAML
systemctl enable containerd.service kubelet.service
