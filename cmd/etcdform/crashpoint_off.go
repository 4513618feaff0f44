//go:build !crashpoints

package main

import "github.com/etcdform/etcdform"

// withCrashPoints does nothing outside the build that tests make with the tag crashpoints.
func withCrashPoints(listen func(etcdform.Event)) func(etcdform.Event) { return listen }
