// Package vm tests etcdform on machines that QEMU emulates, which have their own kernel, disk and architecture. Emulation
// is slow, so the tests run only with ETCDFORM_TEST_VM=1, as in `make test-vm`.
//
// Three Debian 13 machines get a TLS cluster, a roll under a writer, and an upgrade during which first one machine and then
// all three lose power, with whatever they have not synced. A starved emulator misses the deadline of etcdform's probes;
// the test then runs the command again, at most three times.
//
// The machines reach only each other, and their sshd is on a loopback port. Their disks are Debian's packages, unpacked
// without their scripts, so there is no udev, initrd or package database: test/rig/layers/machine.sh does the rest.
package vm
