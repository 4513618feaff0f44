package recordtest

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
)

// holderName, as its only argument, turns a test binary into a lock's holder.
const holderName = "hold-the-record"

func init() {
	if len(os.Args) != 2 || os.Args[1] != holderName {
		return
	}
	if err := holdUntilEOF(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func holdUntilEOF() error {
	var c Config
	if err := gob.NewDecoder(os.Stdin).Decode(&c); err != nil {
		return err
	}
	b, err := c.open()
	if err != nil {
		return err
	}
	h := record.NewHolder("apply")
	_, unlock, err := b.Lock(context.Background(), workspace, h)
	if err != nil {
		return err
	}
	defer unlock()
	if err := json.NewEncoder(os.Stdout).Encode(h); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// holdElsewhere has another process take the lock. kill sends it SIGKILL.
func holdElsewhere(t *testing.T, c Config) (h record.Holder, kill func()) {
	t.Helper()
	self, err := os.Executable()
	Is(t, err, nil)
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	cmd := exec.CommandContext(ctx, self, holderName)
	cmd.Stderr = os.Stderr
	kill = func() {
		cancel()
		_ = cmd.Wait() // it reports the signal
	}
	t.Cleanup(kill)
	in, err := cmd.StdinPipe()
	Is(t, err, nil)
	out, err := cmd.StdoutPipe()
	Is(t, err, nil)
	Is(t, cmd.Start(), nil)
	Is(t, gob.NewEncoder(in).Encode(c), nil)
	Is(t, json.NewDecoder(out).Decode(&h), nil)
	return h, kill
}
