package lite

import (
	"sync"
)

const (
	// A page ends with the batch that crosses either bound.
	pageBytes   = 2 * mib
	pageBatches = 500
)

// partition is a log of batches.
type partition struct {
	id     int64
	topic  *topic
	number int64

	// Only the writer uses these. next runs ahead of committed while a group is open.
	hasRow     bool
	next       position
	newest     int64 // the latest publish time
	publishers map[string]publisher

	publishing, subscribing throttle
	grown                   event
	// cached belongs to the tail cache.
	cached []*batch
	// reaped belongs to the sweeper: it has removed the rows below this offset.
	reaped   int64
	trimming sync.Mutex

	mu        sync.Mutex
	committed extent
}

// extent is the part of a log that can be read. No message in it was published before oldest.
type extent struct {
	start, head position
	oldest      int64
}

func (e extent) isEmpty() bool { return e.start.offset >= e.head.offset }

func (p *partition) extent() extent {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.committed
}

// read returns the next batches that have messages at or after offset, or none if all are gone.
func (b *broker) read(p *partition, offset int64) ([]*batch, error) {
	if cached := b.tail.from(p, offset); len(cached) > 0 {
		return cached, nil
	}
	// The bounds come from the index, so that no payload is fetched in vain.
	const query = `
		WITH ahead AS (SELECT end_offset, first_byte FROM pulsub_local.lite_batches
			WHERE partition_id = $1 AND end_offset > $2 AND end_offset <= $3 ORDER BY end_offset LIMIT $4)
		SELECT first_offset, first_byte, published_at, messages FROM pulsub_local.lite_batches
		WHERE partition_id = $1 AND end_offset > $2 AND end_offset <=
			(SELECT max(end_offset) FROM ahead WHERE first_byte < (SELECT min(first_byte) FROM ahead) + $5)
		ORDER BY end_offset`
	return b.selectBatches(query, p.id, offset, p.extent().head.offset, pageBatches, pageBytes)
}

// batchFrom returns the first batch that has messages at or after offset, or nil.
func (b *broker) batchFrom(p *partition, offset int64) (*batch, error) {
	found, err := b.tail.from(p, offset), error(nil)
	if len(found) == 0 {
		found, err = b.selectBatches(`SELECT first_offset, first_byte, published_at, messages FROM pulsub_local.lite_batches
			WHERE partition_id = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 1`, p.id, offset)
	}
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (b *broker) selectBatches(query string, args ...any) (found []*batch, err error) {
	var row batch
	err = b.db.Query(query, args, []any{&row.start.offset, &row.start.bytes, &row.published, &row.encoded}, func() error {
		scanned := row
		found = append(found, &scanned)
		return scanned.index()
	})
	return found, err
}
