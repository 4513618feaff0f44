package docker

import "time"

// StallAfter shortens the wait for a pull that has gone silent.
func (i *Installer) StallAfter(d time.Duration) { i.stall = d }
