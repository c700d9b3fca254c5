package lite

import (
	"slices"
	"sort"
	"sync"
)

const (
	tailBytes = 32 * mib
	// batchOverhead and boundaryBytes are about what a cached batch takes beside its encoding.
	batchOverhead = 128
	boundaryBytes = 16
)

// tailCache keeps the newest batches of all partitions, so that subscribers who keep up need no query.
// What it has of a partition has no holes.
type tailCache struct {
	mu    sync.Mutex
	order []*partition // one for each batch, oldest first
	bytes int
}

func footprint(b *batch) int { return cap(b.encoded) + cap(b.ends)*boundaryBytes + batchOverhead }

func (c *tailCache) add(p *partition, added *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.cached = append(p.cached, added)
	c.order = append(c.order, p)
	c.bytes += footprint(added)
	for c.bytes > tailBytes {
		oldest := c.order[0]
		c.bytes -= footprint(oldest.cached[0])
		oldest.cached[0], c.order[0] = nil, nil
		oldest.cached, c.order = oldest.cached[1:], c.order[1:]
	}
}

// from returns a page from offset on, or nothing if the cache may lack its start.
func (c *tailCache) from(p *partition, offset int64) []*batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(p.cached) == 0 || offset < p.cached[0].start.offset {
		return nil
	}
	rest := p.cached[sort.Search(len(p.cached), func(i int) bool { return p.cached[i].end().offset > offset }):]
	n := 0
	for n < min(len(rest), pageBatches) && rest[n].start.bytes < rest[0].start.bytes+pageBytes {
		n++
	}
	return slices.Clone(rest[:n])
}
