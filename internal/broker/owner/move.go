package owner

import (
	"cmp"
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/store"
)

// queuePatience is longer than a publish may wait in a partition's queue, and then take.
const queuePatience = time.Minute

// Pin keeps the topic from being handed over to even out the load, until unpin is called.
func (t *Topic) Pin() (unpin func()) {
	t.pins.Add(1)
	return func() { t.pins.Add(-1) }
}

// IsLoaded tells whether the topic still serves requests, and counts as a use of it.
func (t *Topic) IsLoaded() bool {
	t.touch()
	return t.isOwned() && t.owner.loadedTopic(t.Lease.TopicID) == t
}

// Marks gives, by subscription, the first offset of a partition that is not acknowledged.
func (t *Topic) Marks(index int) map[string]int64 {
	v, marks := t.view.Load(), map[string]int64{}
	for name, s := range v.subscriptions {
		if progress, ok := s.Progress(index); ok {
			marks[name] = progress.Mark.Offset
		}
	}
	for name, parts := range v.direct {
		if s := parts[index]; s != nil {
			marks[name] = s.Mark().Offset
		}
	}
	return marks
}

// Reload holds publishes and cursor commands back, and calls settled once the earlier ones are done. If that succeeds
// it unloads the topic, and calls closed before any replica can load it again. Otherwise the topic goes on as it was.
func (o *Owner) Reload(ctx context.Context, t *Topic, settled, closed func() error) error {
	return o.reloadWithin(ctx, t, storePatience, settled, closed)
}

// ReloadPatiently is Reload for work that is costly to repeat: it waits out a full queue, or one that a quota holds.
func (o *Owner) ReloadPatiently(ctx context.Context, t *Topic, closed func() error) error {
	return o.reloadWithin(ctx, t, queuePatience, func() error { return nil }, closed)
}

func (o *Owner) reloadWithin(ctx context.Context, t *Topic, patience time.Duration, settled, closed func() error) error {
	return t.Exclusively(ctx, func() error {
		storing, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return o.reload(storing, t, func(context.Context) error {
			err := settled()
			if err == nil {
				t.recall(ctx)
			}
			return err
		}, func(context.Context) error { return closed() })
	})
}

// checkStillPlaced comes after a lease is taken. A switch ends the lease before it, so one taken with
// a catalog from before the switch would otherwise run the topic on the Lite topic that it has left.
func (o *Owner) checkStillPlaced(ctx context.Context, meta *store.Topic, lease store.Lease) error {
	if !meta.Placement.IsLite() {
		return nil
	}
	still, err := o.config.Store.TopicIsAt(ctx, meta.ID, meta.Placement)
	if still {
		return nil
	}
	return cmp.Or(err, o.config.Store.LeaseRelease(ctx, lease), o.config.Catalog.Sync(ctx), ledger.ErrClosed)
}
