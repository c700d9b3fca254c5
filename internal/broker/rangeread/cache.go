package rangeread

import (
	"container/list"
	"sort"
	"sync"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// What a message costs in memory beyond its Size: the Entry, and a map with its slots.
const (
	entryOverhead    = 256
	mapOverhead      = 320
	propertyOverhead = 64
)

func weight(entry *pulsar.Entry) int {
	bytes := entry.Size() + len(entry.Producer) + entryOverhead
	if len(entry.Properties) > 0 {
		bytes += mapOverhead + propertyOverhead*len(entry.Properties)
	}
	return bytes
}

// batch is what one commit added to a log, or one read took from it.
type batch struct {
	log     *ledger.Log
	first   int64
	entries []pulsar.Entry
	weight  int
	age     *list.Element
}

func newBatch(log *ledger.Log, first int64, entries []pulsar.Entry) *batch {
	b := &batch{log: log, first: first, entries: entries}
	for i := range entries {
		b.weight += weight(&entries[i])
	}
	return b
}

func (b *batch) end() int64 { return b.first + int64(len(b.entries)) }

// fill needs a result that has come at least to the batch's first message.
func (b *batch) fill(r *result) {
	for !r.complete() && r.next < b.end() {
		r.add(&b.entries[r.next-b.first])
	}
}

// cache holds the latest batches of all partitions. The oldest goes first.
type cache struct {
	limit int

	mu     sync.Mutex
	weight int
	byAge  list.List
	// byLog has each log's batches in offset order, which is also their order of age.
	byLog map[*ledger.Log][]*batch
}

func newCache(limit int) *cache {
	return &cache{limit: limit, byLog: map[*ledger.Log][]*batch{}}
}

func (c *cache) add(log *ledger.Log, first int64, entries []pulsar.Entry) {
	added := newBatch(log, first, entries)
	if len(entries) == 0 || added.weight > c.limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	added.age = c.byAge.PushBack(added)
	c.byLog[log] = append(c.byLog[log], added)
	c.weight += added.weight
	for c.weight > c.limit {
		oldest, _ := c.byAge.Front().Value.(*batch) // The list holds nothing else.
		c.dropFirst(oldest.log)
	}
}

func (c *cache) dropFirst(log *ledger.Log) {
	batches := c.byLog[log]
	c.byAge.Remove(batches[0].age)
	c.weight -= batches[0].weight
	if batches[0], c.byLog[log] = nil, batches[1:]; len(batches) == 1 {
		delete(c.byLog, log)
	}
}

func (c *cache) forget(log *ledger.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for range c.byLog[log] {
		c.dropFirst(log)
	}
}

// fill adds to a result until that is complete or its next message is not here.
func (c *cache) fill(log *ledger.Log, r *result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	batches := c.byLog[log]
	skipped := sort.Search(len(batches), func(i int) bool { return batches[i].end() > r.next })
	for _, b := range batches[skipped:] {
		if r.complete() || b.first > r.next {
			return
		}
		b.fill(r)
	}
}
