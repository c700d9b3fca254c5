// Package batch lets concurrent callers share one slow call, without ever waiting for company.
package batch

import (
	"context"
	"sync"
)

// Runner flushes one batch at a time. What is added meanwhile forms the next, so a caller's
// flush always starts after the caller arrived. An idle Runner has no goroutine.
type Runner[B any] struct {
	flush func(*B) error

	mu       sync.Mutex
	next     *Round[B]
	last     *Round[B]
	flushing bool
}

// Round is one batch and its outcome.
type Round[B any] struct {
	batch B
	err   error
	done  chan struct{}
}

// NewRunner takes the function that flushes a batch. It must bound its own time.
func NewRunner[B any](flush func(*B) error) *Runner[B] { return &Runner[B]{flush: flush} }

// Add joins the next batch. add, which may be nil, runs under the Runner's lock.
func (r *Runner[B]) Add(add func(*B)) *Round[B] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &Round[B]{done: make(chan struct{})}
		r.last = r.next
	}
	if add != nil {
		add(&r.next.batch)
	}
	if !r.flushing {
		r.flushing = true
		go r.run()
	}
	return r.next
}

func (r *Runner[B]) run() {
	for {
		r.mu.Lock()
		round := r.next
		if round == nil {
			r.flushing, r.last = false, nil
			r.mu.Unlock()
			return
		}
		r.next = nil
		r.mu.Unlock()

		round.err = r.flush(&round.batch)
		close(round.done)
	}
}

// Drain waits until all that was added before has been flushed.
func (r *Runner[B]) Drain() {
	r.mu.Lock()
	last := r.last
	r.mu.Unlock()
	if last != nil {
		<-last.done
	}
}

// Wait returns the flush's error, or the context's.
func (r *Round[B]) Wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
