package lite

import (
	"cmp"
	"maps"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

const (
	sweepPeriod = 5 * time.Second
	// forgetPeriod is how often old publishers and operations are looked for.
	forgetPeriod = time.Hour
	// remembered is how long they are kept: as long as Google's clients go on retrying.
	remembered = 7 * 24 * time.Hour
	// reapRows keeps one DELETE well within the query timeout.
	reapRows = 100
)

func (b *broker) sweepLoop() {
	for sweep, forget := time.Tick(sweepPeriod), time.Tick(forgetPeriod); ; {
		var err error
		select {
		case <-sweep:
			err = b.sweep()
		case <-forget:
			err = cmp.Or(b.forgetPublishers(), b.forgetOperations())
		case <-b.db.Done():
			return
		}
		if err != nil && b.db.Err() == nil {
			b.Logger.Warn("the embedded Pub/Sub Lite could not clean up, and will try again", "error", err)
		}
	}
}

func (b *broker) partitions() (all []*partition) {
	for _, stored := range b.logs.Range {
		if p, ok := stored.(*partition); ok {
			all = append(all, p)
		}
	}
	return all
}

// sweep applies retention and removes dead rows. A partition with nothing to drop costs no query.
func (b *broker) sweep() (first error) {
	for _, p := range b.partitions() {
		first = cmp.Or(first, b.sweepPartition(p))
	}
	return first
}

func (b *broker) sweepPartition(p *partition) error {
	if p.topic.config.Load() != nil {
		e, err := b.retained(p)
		if err != nil {
			return err
		}
		return b.reap(p, e.start.offset)
	}
	if err := b.reap(p, p.extent().head.offset); err != nil {
		return err
	}
	return b.commit(func(g *storage.Group) {
		g.Exec(`DELETE FROM pulsub_local.lite_publishers WHERE partition_id = $1`, p.id)
		g.Exec(`DELETE FROM pulsub_local.lite_partitions WHERE id = $1`, p.id)
		g.OnCommit(func() { b.logs.Delete(p.id) })
	})
}

// reap removes the rows that lie wholly below an offset, beside the writer so that publishes do not wait.
func (b *broker) reap(p *partition, below int64) error {
	const query = `DELETE FROM pulsub_local.lite_batches WHERE partition_id = $1 AND end_offset = ANY (ARRAY(
			SELECT end_offset FROM pulsub_local.lite_batches
			WHERE partition_id = $1 AND end_offset > $2 AND end_offset <= $3 ORDER BY end_offset LIMIT $4))
		RETURNING end_offset`
	for p.reaped < below {
		var end, last, removed int64
		err := b.db.Query(query, []any{p.id, p.reaped, below, reapRows}, []any{&end}, func() error {
			last, removed = max(last, end), removed+1
			return nil
		})
		if err != nil {
			return err
		}
		if p.reaped = last; removed < reapRows {
			p.reaped = below
		}
	}
	return nil
}

func (b *broker) forgetPublishers() error {
	cutoff := b.now().Add(-remembered).UnixMicro()
	return b.commit(func(g *storage.Group) {
		for _, p := range b.partitions() {
			known := len(p.publishers)
			maps.DeleteFunc(p.publishers, func(_ string, seen publisher) bool { return seen.activeAt < cutoff })
			if len(p.publishers) < known {
				g.Exec(`DELETE FROM pulsub_local.lite_publishers WHERE partition_id = $1 AND active_at < $2`, p.id, cutoff)
			}
		}
	})
}

func (b *broker) forgetOperations() error {
	cutoff := b.now().Add(-remembered)
	old := b.operations.matching(func(_ string, operation *longrunningpb.Operation) bool {
		var metadata pb.OperationMetadata
		return operation.Done && operation.Metadata.UnmarshalTo(&metadata) == nil && metadata.EndTime.AsTime().Before(cutoff)
	})
	return b.commit(func(g *storage.Group) {
		for name := range old {
			stageRemoval(g, name)
			g.OnCommit(func() { b.operations.remove(name) })
		}
	})
}
