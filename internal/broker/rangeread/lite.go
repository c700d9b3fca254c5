package rangeread

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	chunksBytes = 64 << 20
	// maxChunks keeps the search through them short.
	maxChunks = 256
)

// readIndexed completes a result from a log that can be read at any offset. It reads a window at a time, since
// all readers of a partition share one stream, and each change of place opens another.
func (p *Pool) readIndexed(ctx context.Context, source Source, found *result) error {
	limited, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	for !found.complete() {
		chunk := p.chunks.holding(source.Log, found.next)
		if chunk == nil {
			entries, err := source.Log.ReadFrom(limited, found.next, p.config.WindowBytes)
			if err != nil {
				return p.explain(ctx, source, err)
			}
			chunk = newBatch(source.Log, found.next, entries)
			p.chunks.add(chunk)
		}
		chunk.fill(found)
		p.cache.fill(source.Log, found)
	}
	return nil
}

// explain keeps a missing resource from looking like a missing message.
func (p *Pool) explain(ctx context.Context, source Source, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return pulsar.Refuse(pulsar.Unavailable, "The messages of %s did not arrive within %v: retry", source.Name, p.config.Timeout)
	case errors.Is(err, backend.ErrNotFound):
		return pulsar.Refuse(pulsar.Unavailable, "Reading the messages of %s failed (%v): retry", source.Name, err)
	}
	return err
}

// chunks holds what was last read from indexes, oldest first.
type chunks struct {
	mu     sync.Mutex
	all    []*batch
	weight int
}

func (c *chunks) holding(log *ledger.Log, offset int64) *batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, chunk := range slices.Backward(c.all) {
		if chunk.log == log && chunk.first <= offset && offset < chunk.end() {
			return chunk
		}
	}
	return nil
}

func (c *chunks) add(chunk *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all, c.weight = append(c.all, chunk), c.weight+chunk.weight
	for c.weight > chunksBytes || len(c.all) > maxChunks {
		c.weight -= c.all[0].weight
		c.all = slices.Delete(c.all, 0, 1)
	}
}

func (c *chunks) forget(log *ledger.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = slices.DeleteFunc(c.all, func(chunk *batch) bool {
		if chunk.log == log {
			c.weight -= chunk.weight
		}
		return chunk.log == log
	})
}
