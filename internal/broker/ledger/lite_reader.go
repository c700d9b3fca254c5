package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// nearEntries is how far the tap reads on to get somewhere, and does not open another stream.
	nearEntries = 1000
	// messageOverhead is about what a message costs in memory beyond its Size.
	messageOverhead = 256
	// tapLinger is how long the stream outlasts its last read.
	tapLinger = 3 * time.Second
	// After each tapPatience of silence the tap asks whether the messages are gone. It gives up at tapSilence.
	tapPatience = time.Second
	tapSilence  = 10 * time.Second
	// The backend may take until reopenWithin to see that the stream before has ended, and refuse another meanwhile.
	reopenWithin = time.Second
	reopenPause  = 20 * time.Millisecond
)

var (
	tapWindow = backend.Window{Messages: 4000, Bytes: 2 << 20}
	// ErrDropped says that the backend no longer has a message. Start has moved past it.
	ErrDropped = pulsar.Refuse(pulsar.Unavailable, "The first of these messages are no longer retained: retry from the earliest")
	errSilent  = fmt.Errorf("%w: messages that it holds did not arrive within %v", backend.ErrUnavailable, tapSilence)
)

// tap is the partition's share of the subscription for pulsub's own reads. Lite may allow only one stream on
// it, so the index, range reads and requests for the head take turns, and a read that goes on keeps the stream.
type tap struct {
	turn
	subscription string
	stream       *tapStream
}

type tapStream struct {
	*follower
	stop context.CancelFunc
	// batches is closed when the stream has ended with err.
	batches chan []backend.Delivery
	err     error
	// pending have arrived, and at is the entry after the last one that was taken from them.
	pending []backend.Delivery
	at      int64
	idle    *time.Timer
}

// hangUp needs the turn.
func (t *tap) hangUp() {
	if s := t.stream; s != nil {
		s.idle.Stop()
		s.stop()
		for range s.batches { // It waits for the stream's end.
		}
		t.stream = nil
	}
}

func (t *tap) hangUpIfFree() {
	select {
	case t.turn <- struct{}{}:
		t.hangUp()
		t.release()
	default:
	}
}

// briefly repeats an attempt that fails at once.
func briefly(ctx context.Context, attempt func() error) error {
	for began, pause := time.Now(), reopenPause; ; pause *= 2 {
		err := attempt()
		if err == nil || ctx.Err() != nil || errors.Is(err, backend.ErrNotFound) || time.Since(began)+pause > reopenWithin {
			return err
		}
		time.Sleep(pause)
	}
}

func (l *Log) tapHead(ctx context.Context) (head int64, err error) {
	t := &l.index.tap
	if err := t.take(ctx); err != nil {
		return 0, err
	}
	defer t.release()
	t.hangUp()
	err = briefly(ctx, func() (err error) {
		head, err = l.index.backend.Head(ctx, l.Resource, t.subscription)
		return err
	})
	return head, err
}

// readTap shows visit the messages from an entry on, until done.
func (l *Log) readTap(ctx context.Context, from int64, visit func(*pulsar.Entry), done func() bool) error {
	t := &l.index.tap
	if err := t.take(ctx); err != nil {
		return err
	}
	defer t.release()
	return briefly(ctx, func() error {
		if done() {
			return nil
		}
		if s := t.stream; s == nil || from < s.at || from > s.covered.Load()+nearEntries {
			t.hangUp()
			if err := l.openTap(from); err != nil {
				return err
			}
		}
		s := t.stream
		err := l.drain(ctx, s, from, visit, done)
		from = max(from, s.at)
		if s.idle.Reset(tapLinger); err != nil && ctx.Err() == nil {
			t.hangUp()
		}
		return err
	})
}

func (l *Log) openTap(from int64) error {
	x := l.index
	ctx, stop := context.WithCancel(x.ctx)
	source, err := l.follow(ctx, x.tap.subscription, from, tapWindow)
	if err != nil {
		stop()
		return err
	}
	s := &tapStream{follower: source, stop: stop, batches: make(chan []backend.Delivery), at: from}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !x.background(s.pump) {
		stop()
		return ErrClosed
	}
	x.tap.stream, s.idle = s, time.AfterFunc(tapLinger, x.tap.hangUpIfFree)
	return nil
}

func (s *tapStream) pump() {
	defer close(s.batches)
	for s.err == nil {
		var deliveries []backend.Delivery
		if deliveries, s.err = s.Receive(); s.err == nil {
			select {
			case s.batches <- deliveries:
			case <-s.ctx.Done():
				s.err = ErrClosed
			}
		}
	}
}

func (l *Log) drain(ctx context.Context, s *tapStream, from int64, visit func(*pulsar.Entry), done func() bool) error {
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
		case s.pending, open = <-s.batches:
			if silence = 0; !open {
				return s.err
			}
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tapPatience):
			if silence += tapPatience; silence >= tapSilence {
				return errSilent
			}
			if err := l.CheckOldest(ctx); err != nil {
				l.index.Logger.Debug("asking for the oldest message failed", "resource", l.Resource, "error", err)
			}
		}
	}
	return nil
}

// ReadFrom reads an index's committed messages from an offset on: at least one, and about that many bytes.
func (l *Log) ReadFrom(ctx context.Context, offset int64, bytes int) (entries []pulsar.Entry, err error) {
	next, end, passed := offset, l.End().Offset, false
	err = l.readTap(ctx, l.PositionAt(offset).Entry, func(entry *pulsar.Entry) {
		if passed = entry.Position != l.PositionAt(next); !passed {
			entries, next, bytes = append(entries, *entry), next+1, bytes-entry.Size()-messageOverhead
		}
	}, func() bool { return passed || bytes <= 0 || next >= end || next < l.Start().Offset })
	switch {
	case len(entries) > 0:
		return entries, nil
	case l.index.ctx.Err() != nil:
		return nil, ErrClosed
	case err != nil:
		return nil, err
	}
	return nil, ErrDropped
}
