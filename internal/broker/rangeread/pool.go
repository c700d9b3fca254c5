// Package rangeread reads a partition's messages by offset, which Pub/Sub cannot.
//
// The latest messages come from a cache that the ledger fills as it commits. Older ones come from private
// subscriptions, which seek to shortly before a message's time and read on from there. The ledger says what
// belongs in a range, so nothing that the backend does can make a result wrong: it can only make it late.
// A log on Lite reads from any offset by itself.
//
// One lock guards the pool and all its readers. The cache's lock may be taken under it, and a log's never is.
package rangeread

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// jumpWindows is how far a reader goes forward without a seek. At the default sizes that covers what the cache
	// can have served since its last read, and about what a seek would read through within ledger.SeekMargin.
	jumpWindows = 24
	// closeGrace is how long Close tries to remove subscriptions before it leaves them to the reconciler.
	closeGrace = 2 * time.Second
)

var (
	errClosed = pulsar.Refuse(pulsar.Unavailable, "The server is shutting down: retry")
	// errUnused ends a reader that no read waits for, so no caller sees it.
	errUnused = pulsar.Refuse(pulsar.Unavailable, "The private subscription is no longer in use")
)

// Source is a partition that this replica owns.
type Source struct {
	Log *ledger.Log
	// Name is the partition's own.
	Name      pulsar.Topic
	Placement store.Placement
	Backend   backend.Backend
}

// Pool serves a replica's range reads. Its methods may run concurrently.
type Pool struct {
	config Config
	cache  *cache
	pages  pages
	seeks  *rate.Limiter
	// slots counts subscriptions until they are removed, which is after their readers have left the pool.
	slots *semaphore.Weighted
	// life ends closeGrace after Close. It is for the calls that must outlast their reader.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	readers []*reader
	// vacancy is closed and replaced when a read that found every reader busy should look again.
	vacancy chan struct{}
	closed  bool
}

// New makes a Pool, which does nothing until a read misses the cache.
func New(config Config) *Pool {
	config = config.withDefaults()
	p := &Pool{
		config: config, cache: newCache(config.CacheBytes), seeks: seekLimiter(config.SeeksPerMinute),
		slots: semaphore.NewWeighted(int64(config.MaxSubscriptions)), vacancy: make(chan struct{}),
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Read returns the committed messages at offsets [from, to) in order: as many as fit in maxBytes by their
// Size, and at least one. The caller keeps the range within the log, and must not change the entries.
//
// An error is an Unavailable refusal, the backend's, or that of ctx. A read that runs out of time leaves
// its progress for a retry of the same range.
func (p *Pool) Read(ctx context.Context, source Source, from, to int64, maxBytes int) ([]*pulsar.Entry, error) {
	found := &result{next: from, to: to, room: maxBytes}
	if p.cache.fill(source.Log, found); found.complete() {
		return found.entries, nil
	}
	start, end := source.Log.Start(), source.Log.End()
	if found.next < start.Offset {
		return nil, ledger.ErrDropped
	}
	if to > end.Offset {
		return nil, fmt.Errorf("read %s up to offset %d: it ends at %d", source.Name, to, end.Offset)
	}
	if source.Log.Lite() != nil {
		if err := p.readLite(ctx, source, found); err != nil {
			return nil, err
		}
		return found.entries, nil
	}
	averageWeight := (end.Bytes-start.Bytes)/(end.Offset-start.Offset) + entryOverhead
	q := &request{
		result: found, source: source, from: found.next, done: make(chan struct{}),
		jump: jumpWindows * int64(p.config.WindowBytes) / averageWeight,
	}
	limited, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	if p.await(limited, q); q.complete() {
		return q.entries, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, q.err
}

// await returns when a request is complete or has its error.
func (p *Pool) await(ctx context.Context, q *request) {
	r, vacancy := p.assign(q)
	for vacancy != nil {
		select {
		case <-vacancy:
			r, vacancy = p.assign(q)
		case <-ctx.Done():
			q.err = pulsar.Refuse(pulsar.Unavailable,
				"All %d subscriptions for reading older messages stayed busy for %v: retry", p.config.MaxSubscriptions, p.config.Timeout)
			return
		}
	}
	select {
	case <-q.done:
	case <-ctx.Done():
		if r != nil {
			r.withdraw(q)
		}
	}
}

// assign gives a request to a reader, or else says when to try again.
func (p *Pool) assign(q *request) (r *reader, vacancy <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		q.finish(errClosed)
		return nil, nil
	}
	if r = p.nearest(q); r == nil {
		r = p.provide(q)
	}
	if r == nil {
		return nil, p.vacancy
	}
	r.accept(q)
	return r, nil
}

// nearest finds the reader that gets to a request's first message soonest without a seek.
func (p *Pool) nearest(q *request) (best *reader) {
	var least int64
	for _, r := range p.readers {
		if r.Log != q.source.Log || q.from < r.buffer.first {
			continue
		}
		distance := max(q.from-r.buffer.frontier(), 0)
		if distance > 0 && (r.busy() || distance > q.jump) {
			continue
		}
		if best == nil || distance < least || distance == least && r.buffer.first > best.buffer.first {
			best, least = r, distance
		}
	}
	return best
}

// provide makes a reader seek to a request's first message, unless all are busy. While the pool has room,
// it leaves alone those whose callers may well come back.
func (p *Pool) provide(q *request) *reader {
	var oldest, oldestHere *reader
	for _, r := range p.readers {
		if r.busy() {
			continue
		}
		if oldest == nil || r.usedAt.Before(oldest.usedAt) {
			oldest = r
		}
		if r.Log == q.source.Log && (oldestHere == nil || r.usedAt.Before(oldestHere.usedAt)) {
			oldestHere = r
		}
	}
	full := len(p.readers) >= p.config.MaxSubscriptions
	if oldestHere != nil && (full && oldestHere == oldest || time.Since(oldestHere.usedAt) > 2*p.config.Timeout) {
		oldestHere.moveTo(q.from)
		return oldestHere
	}
	if full {
		if oldest == nil {
			return nil
		}
		oldest.retire(errUnused)
	}
	return p.startReader(q.source, q.from)
}

func (p *Pool) announceVacancy() {
	close(p.vacancy)
	p.vacancy = make(chan struct{})
}

// Remember caches a log's next committed span. It copies nothing, so nobody may change the entries
// afterwards. It waits for no I/O, and may be called under the log's lock.
func (p *Pool) Remember(log *ledger.Log, firstOffset int64, entries []pulsar.Entry) {
	p.cache.add(log, firstOffset, entries)
}

// Forget drops the cache of a partition that is unloaded or deleted, fails the reads that wait for its
// subscriptions, and removes those in the background.
func (p *Pool) Forget(log *ledger.Log) {
	p.cache.forget(log)
	p.pages.forget(log)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range slices.Clone(p.readers) {
		if r.Log == log {
			r.retire(ledger.ErrClosed)
		}
	}
}

// Close fails the reads in progress and removes the subscriptions. Call it before closing the store and
// the backends.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, r := range slices.Clone(p.readers) {
		r.retire(errClosed)
	}
	p.mu.Unlock()
	defer p.end()
	defer time.AfterFunc(closeGrace, p.end).Stop()
	p.tasks.Wait()
}
