package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// nearEntries is how far the private reader reads on to get somewhere, and does not open another stream.
	nearEntries = 1000
	// messageOverhead is about what a message costs in memory beyond its Size.
	messageOverhead = 256
	// streamLinger is how long the stream outlasts its last read.
	streamLinger = 3 * time.Second
	// After each silencePatience of silence the private reader asks whether the messages are gone. It gives up at maxSilence.
	silencePatience = time.Second
	maxSilence      = 10 * time.Second
	// The backend may take until reopenWithin to see that the stream before has ended, and refuse another meanwhile.
	reopenWithin = time.Second
	reopenPause  = 20 * time.Millisecond
)

var (
	privateWindow = backend.Window{Messages: 4000, Bytes: 2 << 20}
	errSilent     = fmt.Errorf("%w: messages that it holds did not arrive within %v", backend.ErrUnavailable, maxSilence)
)

// privateReader is the partition's share of the subscription for pulsub's own reads. Lite may allow only one stream on
// it, so the index, range reads and requests for the head use it one at a time, and a read that goes on keeps the stream.
type privateReader struct {
	inUse        *semaphore.Weighted
	subscription string
	stream       *privateStream
}

type privateStream struct {
	*indexingStream
	stop context.CancelFunc
	// arrivals is closed when the stream has ended with err.
	arrivals chan []backend.Delivery
	err      error
	// pending have arrived, and at is the entry after the last one that was taken from them.
	pending []backend.Delivery
	at      int64
	idle    *time.Timer
}

// closeStream needs inUse.
func (t *privateReader) closeStream() {
	if s := t.stream; s != nil {
		s.idle.Stop()
		s.stop()
		for range s.arrivals { // It waits for the stream's end.
		}
		t.stream = nil
	}
}

func (t *privateReader) closeIfIdle() {
	if t.inUse.TryAcquire(1) {
		t.closeStream()
		t.inUse.Release(1)
	}
}

// retryBriefly repeats an attempt that fails at once.
func retryBriefly(ctx context.Context, attempt func() error) error {
	for began, pauses := time.Now(), (gax.Backoff{Initial: reopenPause}); ; {
		err, pause := attempt(), pauses.Pause()
		if err == nil || ctx.Err() != nil || errors.Is(err, backend.ErrNotFound) || time.Since(began)+pause > reopenWithin {
			return err
		}
		time.Sleep(pause)
	}
}

func (x *LiteIndex) streamHead(ctx context.Context) (head int64, err error) {
	t := &x.private
	if err := t.inUse.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer t.inUse.Release(1)
	t.closeStream()
	err = retryBriefly(ctx, func() (err error) {
		head, err = x.backend.Head(ctx, x.Resource, t.subscription)
		return err
	})
	return head, err
}

// readPrivate shows visit the messages from an entry on, until done.
func (x *LiteIndex) readPrivate(ctx context.Context, from int64, visit func(*pulsar.Entry), done func() bool) error {
	t := &x.private
	if err := t.inUse.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.inUse.Release(1)
	return retryBriefly(ctx, func() error {
		if done() {
			return nil
		}
		if s := t.stream; s == nil || from < s.at || from > s.covered.Load()+nearEntries {
			t.closeStream()
			if err := x.openPrivate(from); err != nil {
				return err
			}
		}
		s := t.stream
		err := x.drain(ctx, s, from, visit, done)
		from = max(from, s.at)
		if s.idle.Reset(streamLinger); err != nil && ctx.Err() == nil {
			t.closeStream()
		}
		return err
	})
}

func (x *LiteIndex) openPrivate(from int64) error {
	ctx, stop := context.WithCancel(x.ctx)
	source, err := x.openIndexing(ctx, x.private.subscription, from, privateWindow)
	if err != nil {
		stop()
		return err
	}
	s := &privateStream{indexingStream: source, stop: stop, arrivals: make(chan []backend.Delivery), at: from}
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.background(s.pump) {
		stop()
		return ErrClosed
	}
	x.private.stream, s.idle = s, time.AfterFunc(streamLinger, x.private.closeIfIdle)
	return nil
}

func (s *privateStream) pump() {
	defer close(s.arrivals)
	for s.err == nil {
		var deliveries []backend.Delivery
		if deliveries, s.err = s.Receive(); s.err == nil {
			select {
			case s.arrivals <- deliveries:
			case <-s.ctx.Done():
				s.err = ErrClosed
			}
		}
	}
}

func (x *LiteIndex) drain(ctx context.Context, s *privateStream, from int64, visit func(*pulsar.Entry), done func() bool) error {
	for silence := time.Duration(0); !done(); {
		if len(s.pending) > 0 {
			entry := &s.pending[0].Entry
			if s.pending, s.at = s.pending[1:], entry.Position.Entry+1; s.at > from {
				visit(entry)
			}
			continue
		}
		var open bool
		select {
		case s.pending, open = <-s.arrivals:
			if silence = 0; !open {
				return s.err
			}
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(silencePatience):
			if silence += silencePatience; silence >= maxSilence {
				return errSilent
			}
			if err := x.CheckOldest(ctx); err != nil {
				x.Logger.Debug("asking for the oldest message failed", "resource", x.Resource, "error", err)
			}
		}
	}
	return nil
}

// ReadFrom reads an index's committed messages from an offset on: at least one, and about that many bytes.
func (x *LiteIndex) ReadFrom(ctx context.Context, offset int64, bytes int) (entries []pulsar.Entry, err error) {
	next, end, passed := offset, x.End().Offset, false
	err = x.readPrivate(ctx, x.PositionAt(offset).Entry, func(entry *pulsar.Entry) {
		if passed = entry.Position != x.PositionAt(next); !passed {
			entries, next, bytes = append(entries, *entry), next+1, bytes-entry.Size()-messageOverhead
		}
	}, func() bool { return passed || bytes <= 0 || next >= end || next < x.Start().Offset })
	switch {
	case len(entries) > 0:
		return entries, nil
	case x.ctx.Err() != nil:
		return nil, ErrClosed
	case err != nil:
		return nil, err
	}
	return nil, ErrDropped
}
