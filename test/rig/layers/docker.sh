# Adds a Docker engine to a test host. Runs in a chroot, with sh -eu.

export DEBIAN_FRONTEND=noninteractive
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt-get update
apt-get install --yes --no-install-recommends docker.io
apt-get clean
rm /usr/sbin/policy-rc.d

mkdir -p /etc/docker
echo '{"insecure-registries": ["10.77.0.0/24"], "storage-driver": "overlay2"}' >/etc/docker/daemon.json

# systemd-nspawn mounts version 1 controllers read-only, and runc fails on any that it can see but not write.
# The host has groups of its own in devices and freezer; the other controllers are hidden.
cat >/usr/local/sbin/rig-cgroups <<'SCRIPT'
#!/bin/sh -eu
for tree in $(findmnt --types cgroup --list --noheadings --output TARGET); do
	case ${tree##*/} in
	systemd) ;;
	devices | freezer) mount -o remount,bind,rw "$tree" ;;
	*) umount "$tree" ;;
	esac
done
SCRIPT
chmod +x /usr/local/sbin/rig-cgroups
mkdir -p /etc/systemd/system/containerd.service.d
cat >/etc/systemd/system/containerd.service.d/rig.conf <<'UNIT'
[Service]
ExecStartPre=
ExecStartPre=/usr/local/sbin/rig-cgroups
UNIT
systemctl enable containerd.service docker.service
