package sockets

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/pulsub/pulsub/internal/session"
	"github.com/pulsub/pulsub/translate"
	"golang.org/x/sync/semaphore"
)

var errReplication = errors.New("replication between clusters is not supported: name at most one in replicationClusters")

// producer sends frames as they come, without waiting for earlier ones, and answers them in order.
type producer struct {
	*session.Producer
	// frames bounds the unanswered ones.
	frames     *semaphore.Weighted
	unanswered chan answer
}

// answer is the result of one frame. If the frame was not refused, it has yet to come from send.
type answer struct {
	resultFrame
	send *session.Send
}

// Producer serves a producer, which may have so many frames unanswered.
func Producer(p *session.Producer, maxPending int) Party {
	return &producer{Producer: p, frames: semaphore.NewWeighted(int64(maxPending)), unanswered: make(chan answer, maxPending)}
}

// hear blocks while the producer is at its bounds, which slows the client down.
func (p *producer) hear(ctx context.Context, _ *Conn, frame []byte) error {
	if err := p.frames.Acquire(ctx, 1); err != nil {
		return err
	}
	var a answer
	if refusal, err := p.start(ctx, &a, frame); err != nil {
		a.Result, a.ErrorMsg = refusal, err.Error()
	}
	p.unanswered <- a
	return nil
}

// start sends a frame's message, or tells which result refuses it.
func (p *producer) start(ctx context.Context, a *answer, frame []byte) (refusal string, err error) {
	var given publishFrame
	if err := json.Unmarshal(frame, &given); err != nil {
		return resultBadJSON, badFrame(err)
	}
	a.Context = given.Context
	message, err := given.message(time.Now())
	if err != nil {
		return resultBadMessage, err
	}
	if len(given.ReplicationClusters) > 1 {
		return resultNotStored, errReplication
	}
	a.send = p.Send(ctx, message, len(frame))
	return "", nil
}

// speak writes the results in order. When the server stops it goes on for a moment, since a client
// has to send again whatever it got no result for.
func (p *producer) speak(ctx context.Context, conn *Conn) error {
	lingering, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), session.ErrMoved) {
			_ = gax.Sleep(lingering, CloseGrace/2) // It ends early once all results are out.
		}
		stop()
	})()
	for {
		var a answer
		select {
		case a = <-p.unanswered:
		case <-ctx.Done():
			if len(p.unanswered) == 0 {
				return ctx.Err()
			}
			a = <-p.unanswered
		}
		if err := p.await(lingering, &a); err != nil {
			return err
		}
		if err := conn.send(ctx, a.resultFrame); err != nil {
			return err
		}
		p.frames.Release(1)
	}
}

func (p *producer) await(ctx context.Context, a *answer) error {
	if a.send == nil {
		return nil
	}
	result, err := a.send.Wait(ctx)
	if result.Err == nil {
		a.Result, a.MessageID = resultOK, translate.EncodeID(result.ID)
	} else {
		a.Result, a.ErrorMsg = resultNotStored, result.Err.Error()
		p.Resume(a.send) // As in Pulsar, the socket stays usable.
	}
	return err
}
