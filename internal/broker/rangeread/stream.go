package rangeread

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// ackDeadline is the shortest there is. None is extended, and a broken stream's messages should come again soon.
	ackDeadline = 10 * time.Second
	// silenceFactor stretches the patience when nothing has overtaken the missing message.
	silenceFactor = 4
	// maxBackoff stops the doubling of the patience and the margin at 32 times.
	maxBackoff = 5
)

var retryPauses = gax.Backoff{Initial: 50 * time.Millisecond, Max: time.Second}

// follow reads through any number of seeks and streams, until ctx ends or a fault will not pass.
func (r *reader) follow(ctx context.Context, id string) error {
	arrivals := &sorter{log: r.Log, limit: r.pool.config.WindowBytes}
	for pauses := retryPauses; ctx.Err() == nil; {
		began := time.Now()
		err := r.seekIfNeeded(ctx, id)
		if err == nil {
			err = r.stream(ctx, id, arrivals)
		}
		if err == nil {
			continue
		}
		if !errors.Is(err, backend.ErrUnavailable) && !errors.Is(err, store.ErrUnavailable) {
			return err
		}
		if time.Since(began) > pauses.Max {
			pauses = retryPauses
		}
		r.rest(ctx, err, pauses.Pause())
	}
	return ctx.Err()
}

// rest waits after a passing fault, and then until somebody wants a message.
func (r *reader) rest(ctx context.Context, failure error, delay time.Duration) {
	for pause := time.After(delay); ; {
		r.pool.mu.Lock()
		r.failure = failure
		wanted := r.busy()
		r.pool.mu.Unlock()
		if wanted && pause == nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-pause:
			pause = nil
		case <-r.wake:
		}
	}
}

func (r *reader) seekIfNeeded(ctx context.Context, id string) error {
	r.pool.mu.Lock()
	needed := r.mustSeek
	r.pool.mu.Unlock()
	if !needed {
		return nil
	}
	if err := r.pool.seeks.Wait(ctx); err != nil {
		return err
	}
	// The reader may have been moved during the wait.
	r.pool.mu.Lock()
	offset, margin := r.buffer.frontier(), ledger.SeekMargin<<min(r.rereads, maxBackoff)
	r.mustSeek = false
	r.pool.mu.Unlock()

	// A late arrival may have brought the last message meanwhile.
	err := r.Log.Rewind(ctx, id, min(offset, r.Log.End().Offset-1), ledger.RewindOptions{Margin: margin})
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.mustSeek, r.stalledSince = r.mustSeek || err != nil, time.Time{}
	return err
}

// stream reads one stream of the backend. It returns nil when a seek is due: the stream ends before that,
// so that none of its acknowledgements undoes the seek.
func (r *reader) stream(ctx context.Context, id string, arrivals *sorter) error {
	var receiver sync.WaitGroup
	defer receiver.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	received := make(chan []backend.Delivery)
	receiver.Go(func() { cancel(r.receive(ctx, id, received)) })

	for deliveries := []backend.Delivery(nil); ; {
		next := r.admit(arrivals.sort(deliveries))
		if next.seek {
			return nil
		}
		var more <-chan []backend.Delivery
		if next.receive {
			more = received
		}
		deliveries = nil
		select {
		case deliveries = <-more:
		case <-r.wake:
		case <-next.overdue:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// receive acknowledges all that it hands over: Google sends an ordering key's next messages only then,
// and whatever is needed again comes by a seek.
func (r *reader) receive(ctx context.Context, id string, received chan<- []backend.Delivery) error {
	bytes := r.pool.config.WindowBytes
	source, err := r.Backend.Open(ctx, r.Log.Resource, id, backend.Window{Messages: max(bytes/entryOverhead, 1), Bytes: bytes, AckDeadline: ackDeadline})
	if err != nil {
		return err
	}
	for {
		deliveries, err := source.Receive()
		if err != nil {
			return err
		}
		ackIDs := backend.AckIDs(deliveries)
		select {
		case received <- deliveries:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := r.Backend.Ack(ctx, id, ackIDs); err != nil && ctx.Err() == nil {
			r.pool.config.Logger.Debug("acknowledging to the backend failed", "resource", id, "error", err)
		}
	}
}

// step is what a stream does next.
type step struct {
	seek, receive bool
	// overdue fires when the patience for the next message ends.
	overdue <-chan time.Time
}

// admit buffers committed messages, answers the requests that they complete, and decides how to go on.
func (r *reader) admit(arrivals []arrival) step {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	frontier := r.buffer.frontier()
	for _, a := range arrivals {
		if r.failure = nil; a.offset <= frontier {
			r.stalledSince = time.Time{} // The stream is at the frontier, or on its way there.
		}
		r.buffer.add(a.offset, a.entry)
	}
	if r.buffer.frontier() > frontier {
		r.rereads = 0
		r.serve()
	}
	switch {
	case r.mustSeek:
		return step{seek: true}
	case r.busy():
		return r.watchStall()
	}
	// A stall that goes on must be the stream's fault, not that of a full window.
	stalled := !r.stalledSince.IsZero()
	return step{receive: !r.buffer.straysFull() && (stalled || !r.buffer.full())}
}

// watchStall asks for a seek when the message that a request waits for is overdue.
func (r *reader) watchStall() step {
	if r.stalledSince.IsZero() {
		r.stalledSince = time.Now()
	}
	patience := r.pool.config.Patience << min(r.rereads, maxBackoff)
	if len(r.buffer.strays) == 0 {
		patience *= silenceFactor
	}
	if left := patience - time.Since(r.stalledSince); left > 0 {
		return step{receive: true, overdue: time.After(left)}
	}
	r.mustSeek = true
	r.rereads++
	r.pool.config.Logger.Warn("a committed message has not arrived; reading it again",
		"topic", r.Name.String(), "offset", r.buffer.frontier(), "attempt", r.rereads)
	return step{seek: true}
}

// arrival is a committed message.
type arrival struct {
	offset int64
	entry  *pulsar.Entry
}

// sorter checks deliveries against the ledger.
type sorter struct {
	log *ledger.Log
	// early came before their commit. Those beyond limit are dropped, and read again when they are next.
	early       []*pulsar.Entry
	earlyWeight int
	limit       int
}

// sort returns the committed messages among the deliveries and among those that came early. A request is
// only ever for committed messages and wakes the stream, so nothing needs to watch the log.
func (s *sorter) sort(deliveries []backend.Delivery) (committed []arrival) {
	entries := s.early
	s.early, s.earlyWeight = nil, 0
	for i := range deliveries {
		if !deliveries[i].Foreign {
			entries = append(entries, new(deliveries[i].Entry))
		}
	}
	for _, entry := range entries {
		switch offset, standing := s.log.Locate(entry.Position); {
		case standing == ledger.Committed:
			committed = append(committed, arrival{offset, entry})
		case standing == ledger.Pending && s.earlyWeight < s.limit:
			s.early, s.earlyWeight = append(s.early, entry), s.earlyWeight+weight(entry)
		}
	}
	return committed
}
