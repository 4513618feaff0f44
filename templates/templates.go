// Package templates holds the files that etcdform writes to hosts.
package templates

import _ "embed"

// Service is the text/template of a member's systemd unit. Package
// providers/systemd supplies its data and its quoting functions.
//
//go:embed etcd.service
var Service string
