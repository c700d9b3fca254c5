package replica

import (
	"context"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	ownerAttempts = 10
	ownerPause    = 100 * time.Millisecond
)

var (
	// ErrNotReached says that a call did nothing at the owner, so that it is safe to repeat.
	ErrNotReached = pulsar.Refuse(pulsar.Unavailable, "The replica that owns the topic cannot be reached: retry, or check its --advertise-url")
	errOwnerDied  = pulsar.Refuse(pulsar.Unavailable, "The replica that owned the topic has stopped answering, and may or may not have done what was asked")
)

// AtOwner is the one way to reach the replica that has a topic or a worker. It calls local, and if that fails with
// an ElsewhereError, remote with the other replica's URL. It starts over while remote fails with ErrNotReached.
// remote's context ends when that replica stops being alive.
func (r *Replica) AtOwner(ctx context.Context, local func() error, remote func(ctx context.Context, url string) error) error {
	for attempt := 1; ; attempt++ {
		err := local()
		elsewhere, ok := errors.AsType[*ElsewhereError](err)
		if !ok {
			return err
		}
		alive, stop := r.WhileAlive(ctx, elsewhere.URL)
		if err = remote(alive, elsewhere.URL); err != nil && alive.Err() != nil && ctx.Err() == nil && !errors.Is(err, ErrNotReached) {
			err = errOwnerDied
		}
		if stop(); pulsar.Retryable(err) && elsewhere.forget != nil {
			elsewhere.forget()
		}
		if !errors.Is(err, ErrNotReached) || attempt == ownerAttempts {
			return err
		}
		// After a handover the first lookup finds the new owner.
		if attempt > 1 && gax.Sleep(ctx, ownerPause) != nil {
			return err
		}
	}
}

// Here is AtOwner for a call that another replica has passed on, and that goes no further, so that none goes round in a
// circle. That replica may know better than this one's memory, so the ElsewhereError that Here gives is fresh from Postgres.
func Here(local func() error) error {
	for attempt := 1; ; attempt++ {
		err := local()
		elsewhere, ok := errors.AsType[*ElsewhereError](err)
		if !ok || !elsewhere.remembered || attempt == ownerAttempts {
			return err
		}
		elsewhere.forget()
	}
}

// WhileAlive gives a context that ends when no live replica has that URL any more. A call to a paused replica
// would otherwise wait for as long as the pause lasts.
func (r *Replica) WhileAlive(ctx context.Context, url string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(r.peers.watch(url), cancel)
	return ctx, func() { unwatch(); cancel() }
}
