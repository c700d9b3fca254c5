package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// A batch is one call to Google, which takes 1,000 messages, and 1 MB a second on one ordering key.
	batchMessages = 1000
	batchBytes    = 1 << 20
	// queueBytes is about half a minute of a partition's throughput, as queueTime is.
	queueBytes = 32 << 20
	queueTime  = 30 * time.Second
)

var (
	errBehind = pulsar.Refuse(pulsar.Unavailable,
		"The partition has too many messages waiting, and takes about 1 MB/s: retry later, or add partitions")
	// ErrClosed says that this replica no longer owns the topic. A retry finds the owner.
	ErrClosed = pulsar.Refuse(pulsar.Unavailable, "The topic is being unloaded: retry")
)

// Append is one request's messages for one partition. They are stored in order, and none after a failed one.
type Append struct {
	ctx      context.Context
	client   pulsar.Client
	messages []*pulsar.Message
	queuedAt time.Time
	// sent messages have left the queue, and unsentBytes is the size of the others.
	sent, unsentBytes int

	positions []pulsar.Position
	err       error
	done      chan struct{}
}

// Wait returns the positions of the messages that are durable. If that is not all of them, the error says why.
// The backend and the store bound the wait.
func (a *Append) Wait() ([]pulsar.Position, error) {
	<-a.done
	return a.positions, a.err
}

// finish is called under the log's lock.
func (a *Append) finish(err error) {
	select {
	case <-a.done:
	default:
		a.err = err
		close(a.done)
	}
}

// writer is the state of the goroutine that runs while a log has messages to publish.
type writer struct {
	// These are guarded by the log's lock.
	queue       []*Append
	queuedBytes int
	pending     int
	running     bool
	closed      bool
	cancel      context.CancelFunc
	// flight is closed when the latest batch has been committed or has failed.
	flight chan struct{}

	// tail runs ahead of the log's by the batches that are being committed.
	tail    store.Segment
	stopped sync.WaitGroup
}

// slice is an Append's part in one batch.
type slice struct {
	of       *Append
	messages []*pulsar.Message
}

// Append queues messages. If ctx ends before they are sent, they are not.
func (l *Log) Append(ctx context.Context, client pulsar.Client, messages []*pulsar.Message) *Append {
	a := &Append{ctx: ctx, client: client, messages: messages, queuedAt: time.Now(), done: make(chan struct{})}
	for _, message := range messages {
		a.unsentBytes += message.Size()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &l.writer
	switch {
	case len(messages) == 0:
		a.finish(nil)
	case w.closed:
		a.finish(ErrClosed)
	case len(w.queue) > 0 && w.queuedBytes+a.unsentBytes > queueBytes:
		a.finish(errBehind)
	default:
		w.queue, w.queuedBytes, w.pending = append(w.queue, a), w.queuedBytes+a.unsentBytes, w.pending+len(messages)
		if !w.running {
			// A batch serves many callers, so none of them may cancel it.
			var writing context.Context
			writing, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
			w.running = true
			w.stopped.Go(func() { l.write(writing) })
		}
	}
	return a
}

// Settle waits for the batch that is on its way to the backend. A subscription that was created there
// before the call then has every message from End on.
func (l *Log) Settle() {
	l.mu.Lock()
	flight := l.writer.flight
	l.mu.Unlock()
	if flight != nil {
		<-flight
	}
}

// Close fails what is queued, and waits for what has been sent.
func (l *Log) Close() {
	l.mu.Lock()
	l.writer.closed = true
	l.dropQueued(ErrClosed, func(*Append) bool { return true })
	if l.writer.running {
		l.writer.cancel()
	}
	l.mu.Unlock()
	l.writer.stopped.Wait()
	l.Settle()
}

func (l *Log) write(ctx context.Context) {
	for {
		batch, previous, flight := l.takeBatch()
		if batch == nil {
			return
		}
		entries, err := l.send(ctx, batch)
		if err == nil {
			l.commit(batch, entries, flight)
			continue
		}
		if previous != nil {
			<-previous // Its messages come first, and decide where the ledger ends.
		}
		if ctx.Err() != nil {
			err = ErrClosed
		}
		l.abandon(batch, err)
		close(flight)
	}
}

func (l *Log) takeBatch() (batch []slice, previous, flight chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &l.writer
	now := time.Now()
	l.dropQueued(errBehind, func(a *Append) bool { return a.sent == 0 && (a.ctx.Err() != nil || now.Sub(a.queuedAt) > queueTime) })
	for count, bytes := 0, 0; len(w.queue) > 0 && count < batchMessages && bytes < batchBytes; {
		a := w.queue[0]
		from := a.sent
		for ; a.sent < len(a.messages) && count < batchMessages && bytes < batchBytes; a.sent++ {
			size := a.messages[a.sent].Size()
			count, bytes, a.unsentBytes, w.queuedBytes = count+1, bytes+size, a.unsentBytes-size, w.queuedBytes-size
		}
		batch = append(batch, slice{of: a, messages: a.messages[from:a.sent]})
		if a.sent == len(a.messages) {
			w.queue[0], w.queue = nil, w.queue[1:]
		}
	}
	if batch == nil {
		w.running = false
		w.cancel()
		return nil, nil, nil
	}
	previous, w.flight = w.flight, make(chan struct{})
	return batch, previous, w.flight
}

// dropQueued takes appends off the queue. One that is partly sent ends when that part does.
func (l *Log) dropQueued(err error, drop func(*Append) bool) {
	w := &l.writer
	w.queue = slices.DeleteFunc(w.queue, func(a *Append) bool {
		if !drop(a) {
			return false
		}
		w.queuedBytes, w.pending = w.queuedBytes-a.unsentBytes, w.pending-(len(a.messages)-a.sent)
		if a.messages, a.err = a.messages[:a.sent], err; len(a.positions) == a.sent {
			a.finish(err)
		}
		return true
	})
}

// send numbers a batch and publishes it.
func (l *Log) send(ctx context.Context, batch []slice) ([]pulsar.Entry, error) {
	ledger, err := l.openLedger()
	if err != nil {
		return nil, err
	}
	// Times never fall within a partition, whatever the clocks do, so that they can be searched.
	now := time.UnixMilli(max(time.Now().UnixMilli(), l.writer.tail.LastTime))
	position := pulsar.Position{Ledger: ledger.ID, Entry: l.writer.tail.End.Offset - ledger.First.Offset}
	var entries []pulsar.Entry
	for _, part := range batch {
		entries = slices.Grow(entries, len(part.messages))
		for _, message := range part.messages {
			entries = append(entries, pulsar.Entry{Message: *message, Position: position, PublishTime: now})
			entries[len(entries)-1].Producer = part.of.client.Name
			position.Entry++
		}
	}
	return entries, l.env.Backend.Publish(ctx, l.Resource, entries)
}

// openLedger returns the ledger to write to. A new one is committed first, so that its id is spent for good.
func (l *Log) openLedger() (store.Ledger, error) {
	l.mu.Lock()
	last, open, end := l.ledgers[len(l.ledgers)-1], l.open, l.tail.End
	l.mu.Unlock()
	if err := l.env.Journal.Err(); open || err != nil {
		return last, err
	}
	next := store.Ledger{PartitionID: l.id, ID: NewID(last.ID), First: end, OpenedAt: time.Now()}
	if err := l.env.Journal.Commit(store.Writes{Ledgers: []store.Ledger{next}}); err != nil {
		return last, err
	}
	l.update(func() {
		if last.First.Offset == end.Offset {
			l.ledgers = l.ledgers[:len(l.ledgers)-1]
		}
		l.ledgers, l.open = append(l.ledgers, next), true
	})
	return next, nil
}

// commit does not wait: the next batch goes to the backend while this one goes to Postgres.
func (l *Log) commit(batch []slice, entries []pulsar.Entry, flight chan struct{}) {
	sizes := make([]int, len(entries))
	for i := range entries {
		sizes[i] = entries[i].Size()
	}
	tail := extend(l.writer.tail, entries[0].PublishTime.UnixMilli(), sizes)
	l.writer.tail = tail
	first := entries[0].Position
	l.env.Journal.Write(store.Writes{Segments: []store.Segment{tail}}, func(err error) {
		if err != nil {
			l.abandon(batch, err)
		} else {
			if l.env.Committed != nil {
				l.env.Committed(l, tail.End.Offset-int64(len(entries)), entries)
			}
			l.update(func() { l.acknowledge(batch, tail, first, sizes) })
		}
		close(flight)
	})
}

func (l *Log) acknowledge(batch []slice, tail store.Segment, position pulsar.Position, sizes []int) {
	now := time.Now()
	l.traffic.Add(now, tail.End.Offset-l.tail.End.Offset, tail.End.Bytes-l.tail.End.Bytes)
	l.tail = tail
	l.writer.pending -= len(sizes)
	// Callers wake before update calls this, and the statistics that they ask for next must be new.
	l.env.Changed()
	for _, part := range batch {
		a, bytes := part.of, 0
		for _, size := range sizes[:len(part.messages)] {
			a.positions, bytes = append(a.positions, position), bytes+size
			position.Entry++
		}
		sizes = sizes[len(part.messages):]
		l.publishers.count(now, a.client, len(part.messages), bytes)
		if len(a.positions) == len(a.messages) {
			a.finish(a.err)
		}
	}
}

// abandon fails a batch, and with it the rest of its appends, which must not overtake it.
func (l *Log) abandon(batch []slice, err error) {
	// In an outage each queued batch would wait out a timeout of its own.
	outage := errors.Is(err, backend.ErrUnavailable)
	l.update(func() {
		// After a failed commit only Postgres knows where the ledger ends, and the topic is loaded again.
		if l.env.Journal.Err() == nil {
			l.open = false
		}
		last := batch[len(batch)-1].of
		l.dropQueued(err, func(a *Append) bool { return outage || a == last })
		for _, part := range batch {
			l.writer.pending -= len(part.messages)
			part.of.finish(err)
		}
	})
}
