# Turns a minimal Debian into a test host. Runs in a chroot, with sh -eu.

for user in ops guest; do
	useradd --create-home --shell /bin/bash "$user"
done
usermod --password '*' ops
echo guest:guest | chpasswd
echo 'ops ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/ops
echo 'guest ALL=(ALL) ALL' >/etc/sudoers.d/guest
chmod 440 /etc/sudoers.d/ops /etc/sudoers.d/guest

# Each lab writes its own key here.
for user in root ops guest; do
	home=$(getent passwd "$user" | cut -d: -f6)
	install -d -m 700 -o "$user" -g "$user" "$home/.ssh"
	install -m 600 -o "$user" -g "$user" /dev/null "$home/.ssh/authorized_keys"
done

# Boot is over when a test can use the host. multi-user.target would not do: a member without a quorum holds it up.
cat >/etc/systemd/system/rig-ready.service <<'UNIT'
[Unit]
After=dbus.service ssh.service systemd-user-sessions.service docker.service
Wants=dbus.service

[Service]
Type=oneshot
ExecStart=/usr/bin/touch /run/rig-ready

[Install]
WantedBy=multi-user.target
UNIT
systemctl enable rig-ready.service

# These slow the boot, wake up during a test, or act on the kernel that the hosts share with this machine.
systemctl mask \
	apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer \
	console-getty.service getty.target getty-static.service systemd-logind.service \
	dev-hugepages.mount sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount \
	sys-kernel-tracing.mount proc-sys-fs-binfmt_misc.automount systemd-binfmt.service systemd-modules-load.service \
	systemd-sysctl.service systemd-pstore.service systemd-remount-fs.service systemd-network-generator.service \
	ldconfig.service systemd-firstboot.service systemd-journal-catalog-update.service systemd-sysusers.service \
	systemd-machine-id-commit.service systemd-tmpfiles-clean.timer systemd-update-done.service \
	systemd-update-utmp.service systemd-update-utmp-runlevel.service
