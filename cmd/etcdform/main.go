// Command etcdform makes hosts match HCL files that describe etcd. Called as
// etcd, etcdctl or etcdutl, it is that program.
package main

import (
	"os"
	"path/filepath"
)

func main() {
	if program := builtinProgram(filepath.Base(os.Args[0])); program != nil {
		program()
		return
	}
	undoBuiltinGlobals()
	a := &app{program: os.Args[0], stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.run(a.watchSignals(), os.Args[1:]))
}
