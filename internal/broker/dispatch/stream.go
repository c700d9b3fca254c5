package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"
)

const (
	// A subscription reads ahead by about subscriptionWindow, shared among its partitions.
	subscriptionWindow = 32 << 20
	minWindowBytes     = 64 << 10
	maxWindowBytes     = 8 << 20
	minWindowMessages  = 100
	maxWindowMessages  = 10_000
	// bytesPerMessage is what a small message costs in memory, so that the window bounds those too.
	bytesPerMessage = 800

	ackDeadline = time.Minute
	extendEvery = ackDeadline / 3

	// A stream that lasted for steadyAfter was a good one, and the next is opened without delay.
	steadyAfter = time.Second
)

var reopenPauses = gax.Backoff{Initial: 50 * time.Millisecond, Max: time.Second}

var errReopen = errors.New("the stream is to start elsewhere")

// stream is a feed's goroutine that reads from the backend, through any number of the backend's streams.
type stream struct {
	ctx    context.Context
	stop   context.CancelFunc
	window tally
	room   chan struct{}
	// failure is set between two attempts once two in a row have failed.
	failure error
	// reopen ends the present attempt, if the source needs that.
	reopen func()
}

func (s *stream) makeRoom() {
	if s != nil {
		select {
		case s.room <- struct{}{}:
		default:
		}
	}
}

func (f *feed) startStream() {
	if f.stream != nil || f.paused {
		return
	}
	bytes := f.sub.env.ReadAhead.take(min(max(subscriptionWindow/len(f.sub.feeds), minWindowBytes), maxWindowBytes))
	ctx, stop := context.WithCancel(f.sub.streaming)
	reader := &stream{
		ctx: ctx, stop: stop, room: make(chan struct{}, 1),
		window: tally{messages: min(max(bytes/bytesPerMessage, minWindowMessages), maxWindowMessages), bytes: bytes},
	}
	f.stream, f.gap.since, f.gap.stuckSince, f.extendedAt = reader, time.Time{}, time.Time{}, time.Now()
	f.log.Watch(f, f.ledgerChanged)
	f.releaseDue(time.Now()) // Without a stream there were no ticks, and what fell due meanwhile must not be overtaken.
	f.sub.resumeTicks()
	f.sub.tasks.Go(func() { f.read(ctx, reader) })
}

func (f *feed) stopStream() {
	if f.stream != nil {
		f.stream.stop()
		f.sub.env.ReadAhead.giveBack(f.stream.window.bytes)
		f.stream = nil
		f.log.Watch(f, nil)
	}
}

// read reopens the backend's stream whatever ended it, RESOURCE_EXHAUSTED included.
func (f *feed) read(ctx context.Context, reader *stream) {
	pauses := reopenPauses
	for first := true; ctx.Err() == nil; first = false {
		if steady, err := f.readOnce(ctx, reader); steady || first {
			pauses = reopenPauses
		} else if ctx.Err() == nil {
			f.setFailure(reader, err)
			_ = gax.Sleep(ctx, pauses.Pause()) // The loop looks at the context.
		}
	}
}

func (f *feed) setFailure(reader *stream, err error) {
	f.sub.mu.Lock()
	defer f.sub.mu.Unlock()
	if reader.failure = err; err != nil {
		f.sub.announce()
	}
}

func (f *feed) readOnce(ctx context.Context, reader *stream) (steady bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		steady = steady || errors.Is(context.Cause(ctx), errReopen)
		cancel(nil)
	}()
	incoming, err := f.source.open(ctx, reader, func() { cancel(errReopen) })
	if err != nil {
		return false, err
	}
	f.setFailure(reader, nil)
	opened := time.Now()
	for {
		if err := f.waitForRoom(ctx, reader); err != nil {
			return steady, err
		}
		deliveries, err := incoming.Receive()
		if err != nil {
			return steady || time.Since(opened) > steadyAfter, err
		}
		steady = true
		f.sub.mu.Lock()
		if ctx.Err() == nil && f.sub.env.Owned() {
			f.sortArrivals(deliveries)
		}
		f.sub.mu.Unlock()
	}
}

// waitForRoom bounds memory where the backend does not obey the window, or has lost count of it.
func (f *feed) waitForRoom(ctx context.Context, reader *stream) error {
	for {
		f.sub.mu.Lock()
		full := f.inWindow.reached(tally{messages: 2 * reader.window.messages, bytes: 2 * reader.window.bytes})
		f.sub.mu.Unlock()
		if !full {
			return nil
		}
		select {
		case <-reader.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// expecting tells whether committed messages are missing that the window has room for.
func (f *feed) expecting() bool {
	return f.frontier < f.log.Reach().Offset && !f.isHalfFull()
}

// isHalfFull tells whether the backend may have stopped sending. It counts attributes too, so its window
// closes before ours.
func (f *feed) isHalfFull() bool {
	return f.stream != nil && f.inWindow.reached(tally{messages: f.stream.window.messages / 2, bytes: f.stream.window.bytes / 2})
}

// Restored says that the backend has the subscription again, so that no receive reports that it is missing
// while the stream waits to be reopened.
func (s *Subscription) Restored(partition int) {
	s.onFeed(partition, func(f *feed) {
		if f.stream != nil {
			f.stream.failure = nil
		}
	})
}

// IsStreaming tells whether the subscription reads from the backend, and so sees by itself what others publish.
func (s *Subscription) IsStreaming() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streaming != nil
}
