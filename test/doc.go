// Package test holds the black-box tests: they run the etcdform program against real etcd, and look only at what a
// user can see. docs/reference/testing.md says how to run them.
//
// The harness is in the files named harness_*_test.go. Every other file is one topic.
package test
