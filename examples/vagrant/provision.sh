#!/bin/sh
# Usage: provision.sh NAME NETWORK. Runs as root on each machine, after the Vagrantfile's uploads.
set -eu

install -m 0755 /tmp/etcdform /usr/local/bin/etcdform
install -D -m 0644 /tmp/etcdform.hcl /srv/etcdform/main.hcl
/usr/local/bin/etcdform apply /srv/etcdform --var "name=$1" --var "network=$2"
