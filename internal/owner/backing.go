package owner

import (
	"context"

	"github.com/pulsub/pulsub/internal/audit"
	"github.com/pulsub/pulsub/internal/dispatch"
	"github.com/pulsub/pulsub/internal/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/stats"
	"github.com/pulsub/pulsub/store"
)

// Auditor finds and records the resources that were removed behind pulsub's back.
func (o *Owner) Auditor() audit.Auditor {
	return audit.Auditor{Catalog: o.Catalog, Backends: o.Backends, Logger: o.Logger}
}

// describeBacking adds what is missing of one partition, or for pulsar.NoPartition of the whole topic and its ingest.
func (t *Topic) describeBacking(v *view, index int, into *stats.Topic) {
	for _, resource := range v.meta.MissingResources() {
		if index == pulsar.NoPartition || index == resource.Partition {
			into.MissingResources = append(into.MissingResources, audit.Path(t.shared, resource))
		}
	}
	if pump := t.pump.Load(); pump != nil && index == pulsar.NoPartition {
		into.IngestDroppedCounter = pump.Dropped()
	}
}

// Rewind takes a subscription that has just been created again at the backend back to its cursor.
func (t *Topic) Rewind(ctx context.Context, resource store.Resource) error {
	v := t.view.Load()
	p := v.partitions[resource.Partition]
	if p == nil {
		return ledger.ErrClosed
	}
	managed := v.subscriptions[resource.Subscription]
	defer managed.Restored(resource.Partition)
	standing, _ := managed.Standing(resource.Partition)
	mark, margin := standing.Mark, dispatch.SeekMargin
	if s := v.direct[resource.Subscription][resource.Partition]; s != nil {
		s.Forget()
		mark, margin = s.Mark(), t.shared.Timing().ClockSkew // Nothing would hide a wide margin from its readers.
	}
	p.log.Settle()
	_, published, err := p.log.At(ctx, max(mark.Offset, p.log.Start().Offset))
	if err != nil || published.IsZero() {
		return err
	}
	return t.shared.Seek(ctx, resource.ID, published.Add(-margin))
}
