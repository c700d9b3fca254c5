// Package keylock is a mutex per key, which a waiter can give up on.
package keylock

import (
	"context"
	"sync"
)

// Locks is ready to use when zero. A key that nobody holds or waits for takes no memory.
type Locks[K comparable] struct {
	mu    sync.Mutex
	locks map[K]*lock
}

type lock struct {
	held  chan struct{}
	users int
}

// Lock waits for the key, first come first served.
func (l *Locks[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	entry := l.join(key)
	select {
	case entry.held <- struct{}{}:
		return func() { <-entry.held; l.leave(key, entry) }, nil
	case <-ctx.Done():
		l.leave(key, entry)
		return nil, ctx.Err()
	}
}

// TryLock takes the key only if it is free.
func (l *Locks[K]) TryLock(key K) (unlock func(), ok bool) {
	entry := l.join(key)
	select {
	case entry.held <- struct{}{}:
		return func() { <-entry.held; l.leave(key, entry) }, true
	default:
		l.leave(key, entry)
		return nil, false
	}
}

func (l *Locks[K]) join(key K) *lock {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.locks == nil {
		l.locks = map[K]*lock{}
	}
	entry := l.locks[key]
	if entry == nil {
		entry = &lock{held: make(chan struct{}, 1)}
		l.locks[key] = entry
	}
	entry.users++
	return entry
}

func (l *Locks[K]) leave(key K, entry *lock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry.users--; entry.users == 0 {
		delete(l.locks, key)
	}
}
