#!/usr/bin/env bash
# A cluster to import: a unit, an environment file, and one RSA certificate for all. Returns once it serves.
# Environment: HOSTS, SSH_KEY, KNOWN_HOSTS. The hosts have /usr/local/bin/etcd.
set -euo pipefail
read -ra hosts <<<"$HOSTS"
cluster= names=IP:127.0.0.1 pids=()
for i in "${!hosts[@]}"; do cluster+=${cluster:+,}h$i=https://${hosts[i]}:2380 names+=,IP:${hosts[i]}; done
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT
openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=ca -keyout ca.key -out ca.crt
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=etcd -keyout member.key -out member.crt -CA ca.crt -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext "subjectAltName=$names"
printf '[Service]\nType=notify\nEnvironmentFile=/etc/etcd/env\nExecStart=/usr/local/bin/etcd\n' >etcd.service
for i in "${!hosts[@]}"; do
  {
    printf 'ETCD_%s\n' NAME="h$i" DATA_DIR=/var/lib/etcd INITIAL_CLUSTER="$cluster" \
      {LISTEN,ADVERTISE}_CLIENT_URLS="https://${hosts[i]}:2379" {LISTEN,INITIAL_ADVERTISE}_PEER_URLS="https://${hosts[i]}:2380"
    printf 'ETCD_%s\n' {,PEER_}{CLIENT_CERT_AUTH=true,TRUSTED_CA_FILE=/etc/etcd/ca.crt,CERT_FILE=/etc/etcd/member.crt,KEY_FILE=/etc/etcd/member.key}
  } >"env$i"
  tar -c ./*.crt ./*.key etcd.service "env$i" |
    ssh -F /dev/null -i "$SSH_KEY" -o UserKnownHostsFile="$KNOWN_HOSTS" -o BatchMode=yes "root@${hosts[i]}" \
      "set -e; mkdir /etc/etcd; cd /etc/etcd; tar -x; mv env$i env; mv etcd.service /etc/systemd/system; systemctl start etcd" &
  pids+=($!)
done
for pid in "${pids[@]}"; do wait "$pid"; done
