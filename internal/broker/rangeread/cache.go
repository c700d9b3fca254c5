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

// span is what one commit added to a log, or one read took from it.
type span struct {
	log     *ledger.Log
	first   int64
	entries []pulsar.Entry
	weight  int
	age     *list.Element
}

func newSpan(log *ledger.Log, first int64, entries []pulsar.Entry) *span {
	s := &span{log: log, first: first, entries: entries}
	for i := range entries {
		s.weight += weight(&entries[i])
	}
	return s
}

func (s *span) end() int64 { return s.first + int64(len(s.entries)) }

// fill needs a result that has come at least to the span's first message.
func (s *span) fill(r *result) {
	for !r.complete() && r.next < s.end() {
		r.add(&s.entries[r.next-s.first])
	}
}

// cache holds the latest spans of all partitions. The oldest goes first.
type cache struct {
	limit int

	mu     sync.Mutex
	weight int
	byAge  list.List
	// byLog has each log's spans in offset order, which is also their order of age.
	byLog map[*ledger.Log][]*span
}

func newCache(limit int) *cache {
	return &cache{limit: limit, byLog: map[*ledger.Log][]*span{}}
}

func (c *cache) add(log *ledger.Log, first int64, entries []pulsar.Entry) {
	added := newSpan(log, first, entries)
	if len(entries) == 0 || added.weight > c.limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	added.age = c.byAge.PushBack(added)
	c.byLog[log] = append(c.byLog[log], added)
	c.weight += added.weight
	for c.weight > c.limit {
		oldest, _ := c.byAge.Front().Value.(*span) // The list holds nothing else.
		c.dropFirst(oldest.log)
	}
}

func (c *cache) dropFirst(log *ledger.Log) {
	spans := c.byLog[log]
	c.byAge.Remove(spans[0].age)
	c.weight -= spans[0].weight
	if spans[0], c.byLog[log] = nil, spans[1:]; len(spans) == 1 {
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
	spans := c.byLog[log]
	skipped := sort.Search(len(spans), func(i int) bool { return spans[i].end() > r.next })
	for _, s := range spans[skipped:] {
		if r.complete() || s.first > r.next {
			return
		}
		s.fill(r)
	}
}
