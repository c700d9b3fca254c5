package sockets

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// rereadPause follows a read that an outage failed.
const rereadPause = time.Second

// ReaderSpec describes a reader.
type ReaderSpec struct {
	Topic  pulsar.Topic
	Client pulsar.Client
	// After is the last message not to deliver, or pulsar.Earliest or pulsar.Latest.
	After pulsar.Position
	// Window is how many deliveries may go unanswered.
	Window int
}

type reader struct {
	*Service
	spec     ReaderSpec
	attached *owner.Reader
	// unanswered rises only in speak, and falls only in hear, which then signals answered.
	unanswered atomic.Int64
	answered   chan struct{}
}

// OpenReader connects a reader, and as Pulsar does, creates its topic if that is missing.
func (s *Service) OpenReader(ctx context.Context, spec ReaderSpec) (Session, error) {
	if err := s.Relay.AutoCreateTopic(ctx, spec.Topic); err != nil {
		return nil, err
	}
	from := spec.After
	if from != pulsar.Earliest && from.Entry != pulsar.Latest.Entry {
		from.Entry++
	}
	attached, err := s.Owner.OpenReader(ctx, spec.Topic, spec.Client, from)
	if err != nil {
		return nil, err
	}
	return &reader{Service: s, spec: spec, attached: attached, answered: make(chan struct{}, 1)}, nil
}

func (r *reader) Close() { r.attached.Close() }

func (r *reader) Serve(ctx context.Context, conn *Conn) { conn.converse(ctx, r) }

func (r *reader) hear(ctx context.Context, conn *Conn, frame []byte) error {
	given, err := parseCommand(frame)
	switch {
	case err != nil:
		return err
	case given.Type == typeIsEnd:
		return conn.send(ctx, endFrame{r.attached.AtEnd()})
	case r.unanswered.Load() > 0:
		r.unanswered.Add(-1)
		signal(r.answered)
	}
	return nil
}

// speak rides out an outage of the backend, since a reader that is cut off has to remember its own place.
func (r *reader) speak(ctx context.Context, conn *Conn) error {
	for ctx.Err() == nil {
		deliveries, err := r.next(ctx)
		switch {
		case err == nil, ctx.Err() != nil:
		case errors.Is(err, dispatch.ErrGone):
			return r.whyGone(ctx, r.spec.Topic, "")
		case !pulsar.Retryable(err):
			return err
		default:
			r.Logger.Warn("a reader cannot read, and tries again", "topic", r.spec.Topic.String(), "error", err)
			pause(ctx, rereadPause)
		}
		for i := 0; i < len(deliveries) && ctx.Err() == nil; i++ {
			r.unanswered.Add(1)
			if err := conn.send(ctx, frameOf(deliveries[i])); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// next gives nothing when it has only waited for room.
func (r *reader) next(ctx context.Context) ([]pulsar.Delivery, error) {
	if room := r.spec.Window - int(r.unanswered.Load()); room > 0 {
		return r.attached.Next(ctx, room)
	}
	// Asking for no message still tells when the topic goes.
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	gone := make(chan error, 1)
	watching.Go(func() {
		_, err := r.attached.Next(ctx, 0)
		gone <- err
	})
	select {
	case err := <-gone:
		return nil, err
	case <-r.answered:
		return nil, nil
	}
}
