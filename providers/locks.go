package providers

import "sync"

// Locks serialises the work on each of several named things. The zero value is ready.
type Locks struct{ byName sync.Map }

// Lock waits for the name's turn.
func (l *Locks) Lock(name string) (unlock func()) {
	entry, _ := l.byName.LoadOrStore(name, new(sync.Mutex))
	mutex := entry.(*sync.Mutex)
	mutex.Lock()
	return mutex.Unlock
}
