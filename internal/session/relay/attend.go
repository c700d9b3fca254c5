package relay

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/client"
)

const (
	// attendPause is the least time from one attempt to connect a client to the next.
	attendPause = 500 * time.Millisecond
	// admissionWait bounds the wait for the owner's first answer.
	admissionWait = 5 * time.Second
)

// Attend makes a client that acts by single calls a connected consumer of a subscription, or for "" a producer, until
// leave is called or ctx ends. So it shows in statistics and counts for the policies. It follows the topic from owner to owner.
//
// It gives an error only for a producer that the topic has no room for, and goes on trying until leave is called then too.
// Whatever else keeps a client out also fails its own calls.
func (r *Relay) Attend(ctx context.Context, topic pulsar.Topic, subscription string, who pulsar.Client) (leave func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	first := make(chan error, 1)
	answer := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	admitted := func() { answer(nil) }
	var attending sync.WaitGroup
	attending.Go(func() {
		for ctx.Err() == nil {
			again := time.After(attendPause)
			answer(r.orAtOwner(ctx, r.config.Owner.Attend(ctx, topic, subscription, who, admitted), func(ctx context.Context, peer *client.Client) error {
				return peer.Attend(ctx, topic, subscription, who, admitted)
			}))
			select {
			case <-ctx.Done():
			case <-again:
			}
		}
	})
	leave = func() { cancel(); attending.Wait() }
	select {
	case err = <-first:
	case <-time.After(admissionWait):
	case <-ctx.Done():
	}
	if refusal, ok := errors.AsType[*pulsar.Error](err); ok && refusal.Kind == pulsar.Conflict && subscription == "" {
		return leave, pulsar.Refuse(pulsar.Unavailable, "%v: waiting until %s has fewer, or its maxProducers is raised", err, topic)
	}
	return leave, nil
}
