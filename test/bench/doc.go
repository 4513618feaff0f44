// Package bench measures etcdform beside Ansible, a bare shell script and a bare etcd client, on the hosts of test/rig.
// `make bench` runs it, and docs/reference/performance.md describes the method.
package bench
