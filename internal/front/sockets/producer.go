package sockets

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

const (
	// maxProducerBytes is one socket's share of Service.Pending.
	maxProducerBytes = 8 << 20
	// sendOverhead stands for the memory of a send beside its frame, so that tiny ones are bounded too.
	sendOverhead = 1 << 10
)

var (
	errNoRoom      = errors.New("too many messages are waiting to be stored, so this one was not: retry later")
	errSendTimeout = errors.New("the message was not stored within sendTimeoutMillis; if it was on its way, it may still be")
	errReplication = errors.New("replication between clusters is not supported: name at most one in replicationClusters")
)

// ProducerSpec describes a producer.
type ProducerSpec struct {
	// Route says where each message goes, and who sends it. It has no messages.
	Route pulsar.Publication
	// FirstSequenceID is zero to go on from what deduplication remembers of the name, if anything.
	FirstSequenceID int64
	// SendTimeout is zero for none.
	SendTimeout time.Duration
	MaxPending  int
}

// producer stores frames as they come, without waiting for earlier ones, and answers them in order.
type producer struct {
	*Service
	spec     ProducerSpec
	attached *owner.Producer
	sequence int64
	// frames and bytes bound what is pending.
	frames, bytes *semaphore.Weighted
	// unanswered has the sends whose result the client has yet to get, and unsettled those that hold bytes.
	unanswered, unsettled chan *send
}

// send is one frame on its way.
type send struct {
	context *scalar
	// expired is closed at the timeout, from when a message that is still queued will not be stored.
	expired <-chan struct{}
	// settled is closed once result is set.
	settled chan struct{}
	result  resultFrame
	// settle waits for the outcome, and frees what the send holds.
	settle func()
}

// OpenProducer connects a producer, and creates its topic if that is missing.
func (s *Service) OpenProducer(ctx context.Context, spec ProducerSpec) (Session, error) {
	if err := s.Relay.AutoCreateTopic(ctx, spec.Route.Topic); err != nil {
		return nil, err
	}
	attached, err := despiteLeavers(ctx, func() (*owner.Producer, error) {
		return s.Owner.ConnectProducer(ctx, spec.Route.Topic, spec.Route.Client, spec.Route.Client.Named)
	})
	if err != nil {
		return nil, err
	}
	if spec.Route.Client.Named && spec.FirstSequenceID == 0 {
		last, err := attached.LastSequenceID(ctx)
		if err != nil {
			attached.Close()
			return nil, err
		}
		spec.FirstSequenceID = last + 1
	}
	return &producer{
		Service: s, spec: spec, attached: attached, sequence: spec.FirstSequenceID,
		frames: semaphore.NewWeighted(int64(spec.MaxPending)), bytes: semaphore.NewWeighted(maxProducerBytes),
		unanswered: make(chan *send, spec.MaxPending), unsettled: make(chan *send, spec.MaxPending),
	}, nil
}

func (p *producer) Close() { p.attached.Close() }

func (p *producer) Serve(ctx context.Context, conn *Conn) {
	ctx, end := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for s := range p.unsettled {
			s.settle()
		}
	})
	tasks.Go(func() {
		select {
		case <-p.attached.Done():
			end(p.whyGone(ctx, p.spec.Route.Topic, ""))
		case <-ctx.Done():
		}
	})
	conn.converse(ctx, p)
	// What a client sent before it left is still stored, but its name is free at once.
	p.Close()
	end(nil)
	close(p.unsettled)
	tasks.Wait()
}

// hear blocks while the producer is at its bounds, which slows the client down.
func (p *producer) hear(ctx context.Context, _ *Conn, frame []byte) error {
	if err := p.frames.Acquire(ctx, 1); err != nil {
		return err
	}
	s := &send{settled: make(chan struct{})}
	if refusal, err := p.start(ctx, s, frame); err != nil {
		s.result = resultFrame{Result: refusal, ErrorMsg: err.Error()}
		close(s.settled)
	} else if err := put(ctx, p.unsettled, s); err != nil {
		s.settle()
		return err
	}
	p.unanswered <- s
	return nil
}

// start queues a frame's message, or tells which result refuses it.
func (p *producer) start(ctx context.Context, s *send, frame []byte) (refusal string, err error) {
	var given publishFrame
	if err := json.Unmarshal(frame, &given); err != nil {
		return resultBadJSON, badFrame(err)
	}
	s.context = given.Context
	message, err := given.message(time.Now())
	if err != nil {
		return resultBadMessage, err
	}
	if len(given.ReplicationClusters) > 1 {
		return resultNotStored, errReplication
	}
	return resultNotStored, p.queue(ctx, s, message, min(int64(len(frame))+sendOverhead, p.MaxPendingBytes))
}

func (p *producer) queue(ctx context.Context, s *send, message *pulsar.Message, size int64) error {
	sending, stop := p.sendContext(ctx)
	if err := p.reserve(ctx, sending, size); err != nil {
		stop()
		return err
	}
	release := func() {
		p.Pending.Release(size)
		p.bytes.Release(size)
		stop()
	}
	publication := p.spec.Route
	publication.Messages = []*pulsar.Message{message}
	message.SequenceID = new(p.sequence)
	wait, err := p.attached.Send(sending, &publication)
	if err != nil {
		release()
		return err
	}
	p.sequence++
	s.expired = sending.Done()
	s.settle = func() {
		s.result = resultOf(sending, wait()[0])
		close(s.settled)
		release() // It closes expired too, so it comes last.
	}
	return nil
}

func resultOf(sending context.Context, outcome pulsar.SendResult) resultFrame {
	switch {
	case outcome.Err == nil:
		return resultFrame{Result: resultOK, MessageID: translate.EncodeID(outcome.ID)}
	case sending.Err() != nil:
		outcome.Err = errSendTimeout
	}
	return resultFrame{Result: resultNotStored, ErrorMsg: outcome.Err.Error()}
}

// sendContext ends at the send timeout, and outlives the socket.
func (p *producer) sendContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.spec.SendTimeout == 0 {
		return context.WithCancel(context.WithoutCancel(ctx))
	}
	return context.WithTimeout(context.WithoutCancel(ctx), p.spec.SendTimeout)
}

// reserve waits for room until the send times out or the socket ends.
func (p *producer) reserve(socket, sending context.Context, size int64) error {
	if deadline, limited := sending.Deadline(); limited {
		var cancel context.CancelFunc
		socket, cancel = context.WithDeadline(socket, deadline)
		defer cancel()
	}
	if p.bytes.Acquire(socket, size) != nil {
		return errNoRoom
	}
	if p.Pending.Acquire(socket, size) != nil {
		p.bytes.Release(size)
		return errNoRoom
	}
	return nil
}

// speak writes the results in order. When the server stops it goes on for a moment, since a client
// has to send again whatever it got no result for.
func (p *producer) speak(ctx context.Context, conn *Conn) error {
	lingering, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrMoved) {
			pause(lingering, CloseGrace/2)
		}
		stop()
	})()
	for {
		var s *send
		select {
		case s = <-p.unanswered:
		case <-ctx.Done():
			if len(p.unanswered) == 0 {
				return ctx.Err()
			}
			s = <-p.unanswered
		}
		result, err := s.await(lingering)
		if err != nil {
			return err
		}
		result.Context = s.context
		if err := conn.send(ctx, result); err != nil {
			return err
		}
		p.frames.Release(1)
	}
}

// await lets the outcome win over a timeout that has passed too.
func (s *send) await(ctx context.Context) (resultFrame, error) {
	select {
	case <-s.settled:
	case <-s.expired:
	case <-ctx.Done():
	}
	select {
	case <-s.settled:
		return s.result, nil
	default:
		return resultFrame{Result: resultNotStored, ErrorMsg: errSendTimeout.Error()}, ctx.Err()
	}
}
