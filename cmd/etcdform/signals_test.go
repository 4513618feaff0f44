package main

import (
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnEchoIsNoSecondInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals := make(chan os.Signal, 2)
		var exited atomic.Bool
		go func() {
			awaitSecond(signals)
			exited.Store(true)
		}()
		time.Sleep(echoTime / 2)
		signals <- os.Interrupt
		time.Sleep(echoTime)
		if exited.Load() {
			t.Error("the echo ended the process")
		}
		signals <- os.Interrupt
		synctest.Wait()
		if !exited.Load() {
			t.Error("the second interrupt did not end the process")
		}
	})
}
