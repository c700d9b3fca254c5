package pubsub

import "sync"

const (
	tailBytes = 16 << 20
	// What the cache charges beyond the payload, so that tiny messages are bounded too.
	batchOverhead   = 128
	messageOverhead = 24
)

// tailCache keeps the newest batches of the topics that have readers, so that a reader who keeps up
// never queries Postgres. All topics share it, and the oldest batch goes first.
type tailCache struct {
	mu    sync.Mutex
	bytes int
	// order names the topic of each cached batch, oldest first.
	order []*topic
}

func cacheCost(b *batch) int {
	return len(b.encoded) + len(b.key) + batchOverhead + messageOverhead*len(b.messages)
}

func (c *tailCache) add(t *topic, b *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.cached = append(t.cached, b)
	c.order = append(c.order, t)
	c.bytes += cacheCost(b)
	for c.bytes > tailBytes {
		oldest := c.order[0]
		c.bytes -= cacheCost(oldest.cached[0])
		c.order, oldest.cached = dropFirst(c.order), dropFirst(oldest.cached)
	}
}

// read is broker.read for what the cache has. It stops at a gap, left while the topic had no reader.
func (c *tailCache) read(t *topic, want span) page {
	c.mu.Lock()
	defer c.mu.Unlock()
	var p page
	next, size := want.start, 0
	for _, b := range t.cached.from(want.start) {
		if b.first > next || b.first >= want.end || size >= pageBytes {
			break
		}
		p = append(p, b)
		next, size = b.end(), size+len(b.encoded)
	}
	return p
}

// dropFirst pops a queue, and lets go of what it popped.
func dropFirst[T any](queue []*T) []*T {
	queue[0] = nil
	if len(queue) == 1 {
		return nil
	}
	return queue[1:]
}
