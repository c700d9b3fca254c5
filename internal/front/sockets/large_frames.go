package sockets

import (
	"context"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// smallFrame is what a socket may read without a place in LargeFrames.
	smallFrame = 32 << 10
	// MaxLargeFrames bounds the larger frames that a replica reads at once.
	MaxLargeFrames = 64
	// waitingBytes is for large frames that have been read, and wait for a slow topic.
	waitingBytes = 128 << 20
)

var errTooManyFrames = pulsar.Refuse(pulsar.Unavailable, "Too many large frames are being read on this replica: reconnect later")

// LargeFrames bounds the memory of large frames.
type LargeFrames struct {
	places  chan struct{}
	waiting *semaphore.Weighted
}

// NewLargeFrames is for all of a replica's sockets.
func NewLargeFrames() LargeFrames {
	return LargeFrames{places: make(chan struct{}, MaxLargeFrames), waiting: semaphore.NewWeighted(waitingBytes)}
}

// keep swaps a frame's place for its size, so that producers that are held back keep no others from being read.
func (l LargeFrames) keep(frame []byte) (release func()) {
	size := int64(cap(frame))
	if !l.waiting.TryAcquire(size) {
		return l.leave
	}
	l.leave()
	return func() { l.waiting.Release(size) }
}

func (l LargeFrames) leave() { <-l.places }

// hearNext reads a frame and passes it on.
func (c *Conn) hearNext(ctx context.Context, p conversation) error {
	// A read that is cancelled drops the connection, with no close frame.
	_, reader, err := c.socket.Reader(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	frame, err := io.ReadAll(io.LimitReader(reader, smallFrame))
	if err != nil {
		return err
	}
	if len(frame) == smallFrame {
		select {
		case c.large.places <- struct{}{}:
		case <-time.After(c.timeouts.Frame):
			return errTooManyFrames
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		cut := time.AfterFunc(c.timeouts.Frame, func() { _ = c.transport.Close() })
		rest, err := io.ReadAll(reader)
		if cut.Stop(); err != nil {
			c.large.leave()
			return err
		}
		frame = append(frame, rest...)
		defer c.large.keep(frame)()
	}
	c.touch()
	return p.hear(ctx, c, frame)
}
