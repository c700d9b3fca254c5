// Package rangeread reads a partition's messages by offset, which Pub/Sub cannot.
package rangeread

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Config sets up a Pool. A limit that is zero takes its default.
type Config struct {
	Store      *store.Store
	Logger     *slog.Logger
	CacheBytes int
}

// Source is a partition that this replica owns.
type Source struct {
	Log *ledger.Log
	// Name is the partition's own.
	Name      pulsar.Topic
	Placement store.Placement
	Backend   backend.Backend
}

// Pool serves a replica's range reads.
type Pool struct{ cache *cache }

// New makes a Pool.
func New(config Config) *Pool { return &Pool{cache: newCache(cmp.Or(config.CacheBytes, 16<<20))} }

// Read returns the committed messages at offsets [from, to), cut only by maxBytes.
func (p *Pool) Read(_ context.Context, source Source, from, to int64, maxBytes int) ([]*pulsar.Entry, error) {
	r := &result{next: from, to: to, room: maxBytes}
	if p.cache.fill(source.Log, r); !r.complete() {
		return nil, pulsar.Refuse(pulsar.Unavailable, "The messages are not in the cache")
	}
	return r.entries, nil
}

// Remember caches a committed batch. Nobody may change the entries afterwards.
func (p *Pool) Remember(log *ledger.Log, firstOffset int64, entries []pulsar.Entry) {
	p.cache.add(log, firstOffset, entries)
}

// Forget drops what is held for a partition.
func (p *Pool) Forget(log *ledger.Log) { p.cache.forget(log) }

// Close ends the pool.
func (p *Pool) Close() {}
