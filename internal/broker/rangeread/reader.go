package rangeread

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// request is a read that the cache could not finish.
type request struct {
	*result
	source Source
	// from is the first offset that the cache did not have, and jump the most messages to skip to get there.
	from, jump int64
	err        error
	done       chan struct{}
}

func (q *request) finish(err error) {
	q.err = err
	close(q.done)
}

// reader is one private subscription and what it has read. It serves any number of requests near its place.
type reader struct {
	Source
	pool *Pool
	stop context.CancelFunc
	// wake tells the reader's goroutine that what follows has changed.
	wake parallel.Signal

	// The pool's lock guards these.
	buffer  buffer
	waiting []*request
	usedAt  time.Time
	retired bool
	// mustSeek says that the subscription will not bring the buffer's frontier by itself.
	mustSeek bool
	// stalledSince is when a request began to wait, if the stream has come no nearer since. It outlasts the
	// request, so that short ones, retried, also get a hole read again.
	stalledSince time.Time
	// rereads counts the seeks for the present hole.
	rereads int
	// failure is the last passing fault since anything arrived.
	failure error
}

// startReader, and the methods of reader in this file but for withdraw, need the pool's lock.
func (p *Pool) startReader(source Source, from int64) *reader {
	ctx, stop := context.WithCancel(p.life)
	r := &reader{Source: source, pool: p, stop: stop, wake: parallel.NewSignal()}
	r.moveTo(from)
	p.readers = append(p.readers, r)
	p.tasks.Go(func() { r.run(ctx) })
	return r
}

func (r *reader) busy() bool { return len(r.waiting) > 0 }

func (r *reader) moveTo(offset int64) {
	r.buffer, r.mustSeek = newBuffer(r.pool.config.WindowBytes, offset), true
	r.stalledSince, r.rereads = time.Time{}, 0
}

func (r *reader) accept(q *request) {
	if q.from > r.buffer.frontier() {
		r.buffer.skipTo(q.from)
	}
	r.waiting, r.usedAt = append(r.waiting, q), time.Now()
	r.serve()
	r.wake.Raise()
}

// serve gives the waiting requests what has come. The buffer keeps that until they are complete, for a retry.
func (r *reader) serve() {
	passed, keep, before := r.buffer.reached, int64(math.MaxInt64), len(r.waiting)
	r.waiting = slices.DeleteFunc(r.waiting, func(q *request) bool {
		r.buffer.fill(q.result)
		if r.pool.cache.fill(r.Log, q.result); !q.complete() {
			passed, keep = max(passed, q.from), min(keep, q.from)
			return false
		}
		passed = max(passed, q.next)
		q.finish(nil)
		return true
	})
	if before > 0 {
		r.buffer.pass(passed, keep)
	}
	if len(r.waiting) < before {
		r.noteDeparture()
	}
}

func (r *reader) noteDeparture() {
	if r.usedAt = time.Now(); !r.busy() {
		r.pool.announceVacancy()
	}
}

// withdraw fails a request whose time is up, unless it has just been answered.
func (r *reader) withdraw(q *request) {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	at := slices.Index(r.waiting, q)
	if at < 0 {
		return
	}
	r.waiting = slices.Delete(r.waiting, at, at+1)
	r.noteDeparture()
	cause := ""
	if r.failure != nil {
		cause = " (" + r.failure.Error() + ")"
	}
	q.finish(pulsar.Refuse(pulsar.Unavailable, "The messages of %s did not arrive within %v%s: retry, and the read goes on where it stopped",
		r.Name, r.pool.config.Timeout, cause))
}

// retire takes the reader out of the pool and fails its requests. Its goroutine then removes the subscription.
func (r *reader) retire(err error) {
	if r.retired {
		return
	}
	r.retired = true
	r.stop()
	for _, q := range r.waiting {
		q.finish(err)
	}
	r.waiting, r.buffer = nil, newBuffer(0, 0)
	r.pool.readers = slices.DeleteFunc(r.pool.readers, func(other *reader) bool { return other == r })
	r.pool.announceVacancy()
}

// result is a read in progress.
type result struct {
	// next is the first offset that is still missing.
	next, to int64
	// room is what is left of the caller's maxBytes.
	room    int
	entries []*pulsar.Entry
}

func (r *result) complete() bool { return r.next >= r.to }

// add takes the message at next, or ends the result there if it does not fit. The first always fits.
func (r *result) add(entry *pulsar.Entry) {
	size := entry.Size()
	if size > r.room && len(r.entries) > 0 {
		r.to = r.next
		return
	}
	r.entries, r.room = append(r.entries, entry), r.room-size
	r.next++
}
