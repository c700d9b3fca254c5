package lite

import (
	"context"
	"sync"
	"time"
)

// recent shares a call among all who ask meanwhile, and its answer with those who ask soon after.
type recent[T any] struct {
	keep    time.Duration
	answers sync.Map // of *answer[T], by id
}

type answer[T any] struct {
	ready chan struct{}
	value T
	err   error
}

// get gives fetch a context that goes on if this caller gives up, so fetch has to bound its own time.
func (r *recent[T]) get(ctx context.Context, id string, fetch func(context.Context) (T, error)) (value T, err error) {
	if err := ctx.Err(); err != nil {
		return value, err
	}
	a := &answer[T]{ready: make(chan struct{})}
	stored, _ := r.answers.LoadOrStore(id, a)
	if shared, ok := stored.(*answer[T]); ok && shared != a {
		a = shared
	} else {
		go func() {
			defer close(a.ready)
			drop := func() { r.answers.CompareAndDelete(id, a) }
			if a.value, a.err = fetch(context.WithoutCancel(ctx)); a.err != nil {
				drop()
			} else {
				time.AfterFunc(r.keep, drop)
			}
		}()
	}
	select {
	case <-a.ready:
		return a.value, a.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// forget follows a change: whoever asks next makes a new call.
func (r *recent[T]) forget(id string) { r.answers.Delete(id) }
