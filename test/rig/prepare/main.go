// Command prepare builds ahead of time what the tests would otherwise build on first use.
package main

import (
	"fmt"
	"os"

	"github.com/etcdform/etcdform/test/rig"
)

func main() {
	if err := rig.Prepare(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
