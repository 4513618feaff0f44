package providers

import "sync"

// Locks serialises the work on each of several named things. The zero value is ready.
type Locks struct {
	mu     sync.Mutex
	byName map[string]*sync.Mutex
}

// Lock waits for the name's turn.
func (l *Locks) Lock(name string) (unlock func()) {
	l.mu.Lock()
	if l.byName == nil {
		l.byName = map[string]*sync.Mutex{}
	}
	mutex := l.byName[name]
	if mutex == nil {
		mutex = new(sync.Mutex)
		l.byName[name] = mutex
	}
	l.mu.Unlock()
	mutex.Lock()
	return mutex.Unlock
}
