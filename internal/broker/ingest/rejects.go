package ingest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// The most rejects that a topic keeps, as of parked messages. Without a bound one publisher could fill the database.
const (
	MaxRejects     = 100_000
	MaxRejectBytes = 1 << 30
)

var errRejectsFull = fmt.Errorf("the topic keeps %d rejected messages or %d bytes of them, which is the limit: delete them at /pulsub/v1/ingest/rejects",
	MaxRejects, MaxRejectBytes)

// IsFull tells that the next reject has to wait at Google, and the ingest with it.
func IsFull(counts store.RejectCounts) bool {
	return counts.Kept >= MaxRejects || counts.KeptBytes >= MaxRejectBytes
}

// Rejects keeps in Postgres the ingested messages that one topic cannot store. Google's would not do: a message
// that it accepted may leave no room for pulsub's attributes, and each resource counts against the project's limit.
type Rejects struct {
	Store   *store.Store
	TopicID int64
	// Changed is called when Counts may have moved.
	Changed func()

	counting sync.Mutex
	counts   atomic.Pointer[store.RejectCounts]
}

// Counts are as of the last Count.
func (r *Rejects) Counts() store.RejectCounts {
	if counts := r.counts.Load(); counts != nil {
		return *counts
	}
	return store.RejectCounts{}
}

// Count reads the counts from Postgres.
func (r *Rejects) Count(ctx context.Context) error {
	r.counting.Lock()
	defer r.counting.Unlock()
	counts, err := r.Store.RejectCountsOf(ctx, r.TopicID)
	if err == nil && counts != r.Counts() {
		r.counts.Store(&counts)
		r.Changed()
	}
	return err
}

// Delete removes those up to an id, that one included.
func (r *Rejects) Delete(ctx context.Context, upTo int64) error {
	if err := r.Store.RejectsDelete(ctx, r.TopicID, upTo); err != nil {
		return err
	}
	return r.Count(ctx)
}

// KeepAgain keeps those of the deliveries that check refuses, unless they are kept already. It is for after a restore.
func (r *Rejects) KeepAgain(ctx context.Context, deliveries []backend.Delivery, check func(*pulsar.Message) error) error {
	var rejects []store.Reject
	for i := range deliveries {
		if err := check(&deliveries[i].Message); err != nil {
			rejects = append(rejects, rejectOf(&deliveries[i], err))
		}
	}
	if len(rejects) == 0 {
		return nil
	}
	return r.keep(ctx, rejects)
}

func rejectOf(delivery *backend.Delivery, reason error) store.Reject {
	return store.Reject{GoogleID: delivery.ServiceID, TakenAt: delivery.TakenAt, Reason: reason.Error(), Entry: &delivery.Entry}
}

func (r *Rejects) keep(ctx context.Context, rejects []store.Reject) error {
	if IsFull(r.Counts()) {
		if err := r.Count(ctx); err != nil || IsFull(r.Counts()) {
			return errRejectsFull
		}
	}
	if err := r.Store.RejectsInsert(ctx, r.TopicID, rejects); err != nil {
		return err
	}
	return r.Count(ctx)
}
