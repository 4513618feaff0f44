# The .deb and the .rpm. packages.go sets the variables, and lays out the files under STAGE.
#
# There are no install scripts, and the one unit is not enabled. Members run from copies under /opt/etcdform, so installing, upgrading or
# removing the package touches none of them.
name: etcdform
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
priority: optional
maintainer: The etcdform authors <maintainers@etcdform.example>
homepage: https://github.com/etcdform/etcdform
license: Apache-2.0
description: |-
  Install, run and configure etcd from HCL files
  etcdform makes hosts match HCL files that describe etcd: its members,
  clusters, certificates, keys, users and backups. It works on this machine or
  over SSH, and has an etcd built in.
recommends:
  - ca-certificates

rpm:
  # The default is the builder's name, which would make two builds differ.
  buildhost: localhost

contents:
  - src: ${STAGE}/etcdform
    dst: /usr/bin/etcdform
    expand: true
  - src: ${STAGE}/man/man1/*.1.gz
    dst: /usr/share/man/man1/
    expand: true
  - src: ${STAGE}/systemd/etcdform-watch.service
    dst: /usr/lib/systemd/system/etcdform-watch.service
    expand: true
  - src: ${STAGE}/systemd/etcdform-watch.sysusers
    dst: /usr/lib/sysusers.d/etcdform-watch.conf
    expand: true
  - src: ${STAGE}/doc
    dst: /usr/share/doc/etcdform
    type: tree
    expand: true
  - src: packaging/copyright
    dst: /usr/share/doc/etcdform/copyright
    packager: deb
    file_info:
      mode: 0644
  - src: ${STAGE}/doc/LICENSE
    dst: /usr/share/licenses/etcdform/LICENSE
    type: license
    packager: rpm
    expand: true
  - dst: /usr/share/licenses/etcdform
    type: dir
    packager: rpm
  - src: ${STAGE}/completions/etcdform.bash
    dst: /usr/share/bash-completion/completions/etcdform
    expand: true
  - src: ${STAGE}/completions/etcdform.fish
    dst: /usr/share/fish/vendor_completions.d/etcdform.fish
    expand: true
  - src: ${STAGE}/completions/_etcdform
    dst: /usr/share/zsh/vendor-completions/_etcdform
    packager: deb
    expand: true
  - src: ${STAGE}/completions/_etcdform
    dst: /usr/share/zsh/site-functions/_etcdform
    packager: rpm
    expand: true
