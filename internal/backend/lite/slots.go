package lite

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
)

// slots keeps a state for each resource in use, and lets one caller at a time work on it.
type slots[T any] struct {
	// patience bounds the wait for the lock.
	patience time.Duration
	// linger is how long a state outlasts its last user. Then it goes to expire, if that is set.
	linger time.Duration
	expire func(*T)

	mu   sync.Mutex
	byID map[string]*slot[T]
}

type slot[T any] struct {
	lock  chan struct{}
	state T

	// The mutex of slots guards these.
	users int
	idle  *time.Timer
}

// hold keeps the slot, without locking it, until release is called.
func (s *slots[T]) hold(id string) (held *slot[T], release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held = s.byID[id]; held == nil {
		held = &slot[T]{lock: make(chan struct{}, 1)}
		if s.byID == nil {
			s.byID = map[string]*slot[T]{}
		}
		s.byID[id] = held
	}
	held.users++
	return held, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch held.users--; {
		case held.users > 0:
		case held.idle == nil:
			held.idle = time.AfterFunc(s.linger, func() { s.drop(id, held) })
		default:
			held.idle.Reset(s.linger)
		}
	}
}

func (s *slots[T]) drop(id string, idle *slot[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if idle.users > 0 || s.byID[id] != idle {
		return
	}
	delete(s.byID, id)
	if s.expire != nil {
		s.expire(&idle.state)
	}
}

// use locks the resource's slot, and works on its state.
func (s *slots[T]) use(ctx context.Context, id string, work func(*T) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	held, release := s.hold(id)
	defer release()
	select {
	case held.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.patience):
		return fmt.Errorf("%w: earlier calls have not ended in %v", backend.ErrUnavailable, s.patience)
	}
	defer func() { <-held.lock }()
	return work(&held.state)
}
