package owner

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/broker/routing"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// door holds a topic's publishes back while it changes hands. They then go to the next owner, and none fails.
type door struct {
	// mu is held for reading while a publish is being queued.
	mu sync.RWMutex
	// reopened is not nil while the door is shut.
	reopened chan struct{}
	// leaving is set once the topic is certain to be unloaded, and gone when it has been.
	leaving, gone atomic.Bool
	// keepsLease leaves the release to whoever unloads the topic.
	keepsLease atomic.Bool
}

// shut returns once no publish is being queued.
func (d *door) shut() (reopen func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reopened = make(chan struct{})
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		close(d.reopened)
		d.reopened = nil
	}
}

// queue checks a publication, and sends it once the door is open. With ledger.ErrClosed nothing was queued.
func (t *Topic) queue(ctx context.Context, route routing.Route, chain *ledger.Chain) (wait func() []pulsar.SendResult, err error) {
	if err := t.check(route.Publication); err != nil {
		return nil, err
	}
	d := &t.door
	for d.mu.RLock(); d.reopened != nil; d.mu.RLock() {
		reopened := d.reopened
		d.mu.RUnlock()
		select {
		case <-reopened:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer d.mu.RUnlock()
	if d.gone.Load() {
		return nil, ledger.ErrClosed
	}
	return t.send(ctx, route, chain), nil
}

// awaitLeaving waits out a handover in progress, so that the caller's next lookup finds the next owner.
func (t *Topic) awaitLeaving(ctx context.Context) {
	if t != nil && t.door.leaving.Load() {
		select {
		case <-t.unloaded:
		case <-ctx.Done():
		}
	}
}
