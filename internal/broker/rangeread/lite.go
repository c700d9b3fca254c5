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
	pagesBytes = 64 << 20
	// maxPages keeps the search through them short.
	maxPages = 256
)

// readLite completes a result from a log that can be read at any offset. It reads a window at a time, since
// all readers of a partition share one stream, and each change of place opens another.
func (p *Pool) readLite(ctx context.Context, source Source, found *result) error {
	limited, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	for !found.complete() {
		page := p.pages.holding(source.Log, found.next)
		if page == nil {
			entries, err := source.Log.Lite().ReadFrom(limited, found.next, p.config.WindowBytes)
			if err != nil {
				return p.explain(ctx, source, err)
			}
			page = newSpan(source.Log, found.next, entries)
			p.pages.add(page)
		}
		page.fill(found)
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

// pages holds what was last read from indexes, oldest first.
type pages struct {
	mu     sync.Mutex
	all    []*span
	weight int
}

func (c *pages) holding(log *ledger.Log, offset int64) *span {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, page := range slices.Backward(c.all) {
		if page.log == log && page.first <= offset && offset < page.end() {
			return page
		}
	}
	return nil
}

func (c *pages) add(page *span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all, c.weight = append(c.all, page), c.weight+page.weight
	for c.weight > pagesBytes || len(c.all) > maxPages {
		c.weight -= c.all[0].weight
		c.all = slices.Delete(c.all, 0, 1)
	}
}

func (c *pages) forget(log *ledger.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = slices.DeleteFunc(c.all, func(page *span) bool {
		if page.log == log {
			c.weight -= page.weight
		}
		return page.log == log
	})
}
