package lite

import (
	"cmp"
	"math"
	"sort"

	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// excess is how many bytes of e do not fit the partition.
func (b *broker) excess(p *partition, e extent) int64 {
	limit := cmp.Or(p.topic.config.Load().GetRetentionConfig().GetPerPartitionBytes(), math.MaxInt64)
	if small := b.Faults.Switches().LiteStorage; small > 0 {
		limit = int64(min(small, math.MaxInt64))
	}
	return e.head.bytes - e.start.bytes - limit
}

// cutoff is the publish time before which the partition keeps nothing.
func (b *broker) cutoff(p *partition) int64 {
	period := p.topic.config.Load().GetRetentionConfig().GetPeriod()
	if period == nil {
		return math.MinInt64
	}
	return b.now().Add(-period.AsDuration()).UnixMicro()
}

func (b *broker) mustTrim(p *partition, e extent) bool {
	return !e.isEmpty() && (e.oldest < b.cutoff(p) || b.excess(p, e) > 0)
}

// retained drops the messages that are too old or do not fit, whatever the cursors say, and returns what is left.
func (b *broker) retained(p *partition) (extent, error) {
	if e := p.extent(); !b.mustTrim(p, e) {
		return e, nil
	}
	p.trimming.Lock()
	defer p.trimming.Unlock()
	e := p.extent()
	if !b.mustTrim(p, e) {
		return e, nil
	}
	start, oldest, err := b.firstKept(p, e)
	if err != nil {
		return e, err
	}
	err = b.commit(func(g *storage.Group) {
		g.Exec(`UPDATE pulsub_local.lite_partitions SET trimmed = $2, trimmed_bytes = $3 WHERE id = $1`, p.id, start.offset, start.bytes)
		g.OnCommit(func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.committed.start, p.committed.oldest = start, oldest
		})
	})
	return p.extent(), err
}

// firstKept returns where the log must start, and a time before which nothing from there on was published.
func (b *broker) firstKept(p *partition, e extent) (start position, oldest int64, err error) {
	fromByte := e.start.bytes + max(0, b.excess(p, e))
	// The scan passes only rows that are about to go.
	const query = `SELECT first_offset, first_byte, published_at FROM pulsub_local.lite_batches
		WHERE partition_id = $1 AND end_offset > $2 AND end_offset <= $3 AND end_byte > $4 AND published_at + 0 >= $5
		ORDER BY end_offset LIMIT 1`
	start, oldest = e.head, e.oldest
	err = b.db.Query(query, []any{p.id, e.start.offset, e.head.offset, fromByte, b.cutoff(p)},
		[]any{&start.offset, &start.bytes, &oldest}, func() error { return nil })
	if err != nil || start.bytes >= fromByte {
		return start, oldest, err
	}
	row, err := b.batchFrom(p, start.offset)
	if err != nil || row == nil {
		return e.head, oldest, err
	}
	dropped := 1 + sort.Search(len(row.ends), func(i int) bool { return row.start.bytes+row.ends[i].bytes >= fromByte })
	return row.at(row.start.offset + int64(dropped)), oldest, nil
}
