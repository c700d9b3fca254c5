package pipe

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend/native"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

// sweepEvery bounds how often all receipts are searched for expired messages.
const sweepEvery = 250 * time.Millisecond

var (
	errStale = pulsar.Refuse(pulsar.Conflict,
		"The receipt is stale: it has been settled, its deadline has passed, or the worker has started again. Messages that were not committed come again")
	errNever     = pulsar.Refuse(pulsar.Conflict, "The worker's acknowledge is never, so it commits nothing: set it to transactional")
	errImmediate = pulsar.Refuse(pulsar.Conflict, "The worker's acknowledge is immediate, so its messages are already acknowledged: set it to transactional")
)

// Commit acknowledges messages of a receive. A stale receipt, or an id that is not out under it, is
// a Conflict that changes nothing. So is any commit of messages under never.
func (c *Consumer) Commit(ctx context.Context, selection Selection) error {
	if c.spec.Acknowledge == spec.Never && selection.Receipt != NoReceipt {
		return errNever
	}
	return c.withSelection(ctx, selection, acknowledged, c.source.ack)
}

// Rollback hands messages of a receive back, to come again at once. Under immediate it is a Conflict.
func (c *Consumer) Rollback(ctx context.Context, selection Selection) error {
	if c.spec.Acknowledge == spec.Immediate {
		return errImmediate
	}
	return c.withSelection(ctx, selection, released, c.source.release)
}

// Extend moves the deadline of messages of a receive to period from now, at most 600 s. Zero stands for
// the message deadline. Under immediate it is a Conflict.
func (c *Consumer) Extend(ctx context.Context, selection Selection, period time.Duration) error {
	switch {
	case c.spec.Acknowledge == spec.Immediate:
		return errImmediate
	case period < 0 || period > native.MaxDeadline:
		return pulsar.Refuse(pulsar.Invalid, "The deadline must be between 0 and %v, not %v", native.MaxDeadline, period)
	}
	return c.withSelection(ctx, selection, nil, func(ctx context.Context, holds []*hold) error {
		return c.extend(ctx, holds, cmp.Or(period, c.source.deadline()))
	})
}

// withSelection acts on the messages that a selection names. If that works and how is set, they have ended so.
func (c *Consumer) withSelection(ctx context.Context, selection Selection, how ending, act func(context.Context, []*hold) error) error {
	if selection.Receipt == NoReceipt && len(selection.IDs) == 0 {
		return nil
	}
	ctx, leave, err := c.enter(ctx, 0)
	if err != nil {
		return err
	}
	defer leave()
	r := c.receipts.find(selection.Receipt)
	if r == nil {
		return errStale
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer c.receipts.dropIfEmpty(selection.Receipt, r)
	c.settled(r.expire(time.Now()), expired)
	named, holds, err := r.named(selection.IDs)
	if err != nil || len(holds) == 0 {
		return err
	}
	switch err = act(ctx, holds); {
	case pulsar.Retryable(err), err == nil && how == nil:
		return err
	case err != nil:
		how = expired
	}
	maps.DeleteFunc(r.out, func(id string, _ []*hold) bool { return named[id] != nil })
	c.settled(len(holds), how)
	return err
}

// receipt is the messages of one receive that are still out, by id.
type receipt struct {
	// mu is held across a call for the messages. It comes before the lock of receipts.
	mu  sync.Mutex
	out map[string][]*hold
}

// expire forgets the messages whose deadline has passed, and counts their holds.
func (r *receipt) expire(now time.Time) (count int) {
	for id, holds := range r.out {
		if !now.Before(holds[0].expires) {
			count += len(holds)
			delete(r.out, id)
		}
	}
	return count
}

func (r *receipt) named(ids []string) (named map[string][]*hold, holds []*hold, err error) {
	if len(r.out) == 0 {
		return nil, nil, errStale
	}
	if named = r.out; ids != nil {
		named = make(map[string][]*hold, len(ids))
	}
	for _, id := range ids {
		if named[id] = r.out[id]; named[id] == nil {
			return nil, nil, pulsar.Refuse(pulsar.Conflict, "Message %.100q is not outstanding under this receipt; nothing was changed", id)
		}
	}
	holds = make([]*hold, 0, len(named))
	for _, of := range named {
		holds = append(holds, of...)
	}
	return named, holds, nil
}

// receipts are a Consumer's. They need no goroutine: the subscription takes back what has expired.
type receipts struct {
	mu      sync.Mutex
	byToken map[string]*receipt
	swept   time.Time
}

func (rs *receipts) add(messages []Message) (token string) {
	r := &receipt{out: make(map[string][]*hold, len(messages))}
	for i := range messages {
		r.out[messages[i].ID] = messages[i].holds
	}
	token = rand.Text()
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byToken == nil {
		rs.byToken = map[string]*receipt{}
	}
	rs.byToken[token] = r
	return token
}

func (rs *receipts) find(token string) *receipt {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.byToken[token]
}

// dropIfEmpty needs the receipt's lock.
func (rs *receipts) dropIfEmpty(token string, r *receipt) {
	if len(r.out) == 0 {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.byToken, token)
	}
}

// sweep forgets what has expired, and counts it. It passes over receipts that are in use.
func (rs *receipts) sweep() (count int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	now := time.Now()
	if now.Sub(rs.swept) < sweepEvery {
		return 0
	}
	rs.swept = now
	for token, r := range rs.byToken {
		if !r.mu.TryLock() {
			continue
		}
		if count += r.expire(now); len(r.out) == 0 {
			delete(rs.byToken, token)
		}
		r.mu.Unlock()
	}
	return count
}

// takeAll ends every receipt, when no call is using any. It gives the holds that are live, and counts the others.
func (rs *receipts) takeAll() (live []*hold, lapsed int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	now := time.Now()
	for _, r := range rs.byToken {
		lapsed += r.expire(now)
		for _, holds := range r.out {
			live = append(live, holds...)
		}
	}
	rs.byToken = nil
	return live, lapsed
}
