package owner

import (
	"context"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/broker/ledger"
)

const (
	// storePatience is how long a handover waits for the publishes in progress, and receiptPatience for the
	// commits of the batches that are out.
	storePatience   = 2 * time.Second
	receiptPatience = 500 * time.Millisecond
	settlePoll      = 2 * time.Millisecond
	// handoverWidth is how many topics a stopping replica hands over at a time.
	handoverWidth = 256
)

// reload unloads a topic between two publishes. New ones wait meanwhile, and then go to whichever replica loads it
// next. settled runs once all earlier ones are stored; until it has succeeded, an error leaves the topic as it was.
// closed runs when the topic has stopped writing, and before any replica can load it. Either may be nil.
func (o *Owner) reload(ctx context.Context, t *Topic, settled, closed func(context.Context) error) error {
	unlock, err := o.reloading.Lock(ctx, t)
	if err != nil {
		return err
	}
	defer unlock()
	defer t.door.shut()()
	if err := until(ctx, t.isStored); err != nil {
		return err
	}
	if t.door.gone.Load() {
		return ledger.ErrClosed
	}
	if settled != nil {
		if err := settled(ctx); err != nil {
			return err
		}
	}
	return o.letGo(ctx, t, closed)
}

// letGo unloads a topic and frees its lease, while the requests for it wait.
func (o *Owner) letGo(ctx context.Context, t *Topic, closed func(context.Context) error) error {
	unlock, _ := o.loading.Lock(context.WithoutCancel(ctx), t.Lease.TopicID) // Only the context could fail it.
	defer unlock()
	t.door.leaving.Store(true)
	t.door.keepsLease.Store(true)
	for _, s := range t.view.Load().subscriptions {
		s.Stop()
	}
	o.journal.Drain() // Counters and sockets' acknowledgements are written without a request waiting for them.
	wasLoaded := o.unload(t)
	<-t.unloaded
	defer t.release()
	switch {
	case !wasLoaded:
		return ledger.ErrClosed
	case closed != nil:
		t.env.Journal.End() // closed rewrites what a late trim would commit, and the lease still holds.
		return closed(ctx)
	}
	return nil
}

func (t *Topic) isStored() bool {
	for _, p := range t.view.Load().partitions {
		if p.log.Pending() > 0 {
			return false
		}
	}
	return true
}

// recall ends delivery, and gives the consumers a moment to commit what they hold, which would otherwise come again.
func (t *Topic) recall(ctx context.Context) {
	t.door.leaving.Store(true)
	t.drain()
	ctx, cancel := context.WithTimeout(ctx, receiptPatience)
	defer cancel()
	for _, s := range t.view.Load().subscriptions {
		_ = until(ctx, func() bool { return !s.HasReceipts() }) // A slow consumer's messages come again.
	}
}

func until(ctx context.Context, done func() bool) error {
	for !done() {
		if gax.Sleep(ctx, settlePoll) != nil {
			return ctx.Err()
		}
	}
	return nil
}

// handOver frees a topic for another replica, unless its publishes take too long to store.
func (o *Owner) handOver(ctx context.Context, t *Topic) error {
	limited, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	return o.reload(limited, t, func(context.Context) error { t.recall(ctx); return nil }, nil)
}

// giveUp frees a topic, whatever that fails.
func (o *Owner) giveUp(ctx context.Context, t *Topic) {
	t.recall(ctx)
	if o.handOver(ctx, t) != nil {
		_ = o.letGo(ctx, t, nil) // It fails only if the topic has been unloaded already.
	}
}

// Leave hands every topic over, if another replica takes work, and from then on has requests passed on. It returns
// when the others have stopped sending requests here, so that none is on its way when the listener closes.
func (o *Owner) Leave(ctx context.Context) {
	noticed, err := o.replica.Leave(ctx)
	if err != nil {
		return
	}
	if o.giveUpAll(ctx) > 0 || len(o.replica.Peers()) > 0 {
		_ = gax.Sleep(ctx, time.Until(noticed)) // The stop has a deadline.
	}
}

// giveUpAll tells how many topics there were to hand over.
func (o *Owner) giveUpAll(ctx context.Context) int {
	if !o.replica.HasSuccessor() {
		return 0
	}
	topics := o.loaded()
	// Only the end of ctx stops it.
	_ = parallel.StopOnError(ctx, handoverWidth, topics, func(ctx context.Context, t *Topic) error { o.giveUp(ctx, t); return nil })
	return len(topics)
}
