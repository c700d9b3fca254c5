package parallel

import (
	"context"
	"sync"
	"time"
)

// Tasks are the background goroutines of one service, which end together.
type Tasks struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewTasks gives tasks that have the values of ctx, and outlive it until Close.
func NewTasks(ctx context.Context) *Tasks {
	t := &Tasks{}
	t.ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return t
}

// Context ends at Close.
func (t *Tasks) Context() context.Context { return t.ctx }

// Go runs a task, which must return once its context has ended.
func (t *Tasks) Go(task func(context.Context)) { t.running.Go(func() { task(t.ctx) }) }

// Every runs a job after each period, one run at a time.
func (t *Tasks) Every(period time.Duration, job func(context.Context)) {
	t.Go(func(ctx context.Context) {
		for ticks := time.Tick(period); Await(ctx, ticks) == nil; {
			job(ctx)
		}
	})
}

// Close ends the tasks and waits for them. It may be called again.
func (t *Tasks) Close() {
	t.cancel()
	t.running.Wait()
}

// Signal wakes one goroutine. Raising it never blocks, and raising it twice is raising it once.
type Signal chan struct{}

// NewSignal gives one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise ends the present or the next receive.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await waits for a channel to give a value or be closed, unless ctx ends first.
func Await[T any](ctx context.Context, ready <-chan T) error {
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WithGrace gives a context that ends a while after ctx, so that work in flight can finish.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		unhook()
		cancel()
	}
}
