// Package readback reads what one of Pub/Sub's topics retains, through a private subscription.
package readback

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

const (
	subscriptionName = "recover"
	// scratchTerm is how long the private subscription outlasts a replica that has died.
	scratchTerm = 5 * time.Minute
	// removeTimeout is how long its removal is tried before it is left to the reconciler.
	removeTimeout = 2 * time.Second
	// firstWaits stretches the wait for the first message, where the ledger knows of one that must come.
	firstWaits = 5
	// maxFailures streams in a row may fail.
	maxFailures  = 10
	failurePause = 300 * time.Millisecond
)

var (
	window = backend.Window{Messages: 5000, Bytes: 1 << 20, AckDeadline: 10 * time.Second}

	// ErrGone says that Google has no such topic, and does not list it either.
	ErrGone = fmt.Errorf("the backend's topic is gone: %w", backend.ErrNotFound)
	// ErrEnough is how Note ends the reading early.
	ErrEnough = errors.New("enough has been read")
)

// Reader reads one of Pub/Sub's topics up to the present.
type Reader struct {
	Store     *store.Store
	Backend   backend.Backend
	Placement store.Placement
	Resource  store.Resource
	// Name shows in the id of the private subscription.
	Name string
	// Seek aims that subscription, and ExpectsOne says that a message must come of it.
	Seek       func(ctx context.Context, id string) error
	ExpectsOne bool
	// Note is shown all that arrives, and tells whether there was any of what is being read for.
	Note func(context.Context, []backend.Delivery) (anyOld bool, err error)
	// IsWanted, if set, is asked now and then.
	IsWanted func() bool
}

// ConfirmGone follows a NOT_FOUND, which can be wrong. It gives ErrGone, or else a fault that is worth a retry.
func ConfirmGone(ctx context.Context, reached backend.Backend, topic string) error {
	listed, err := reached.List(ctx)
	if err == nil && listed[topic] {
		err = fmt.Errorf("%w: Google lists %s, but has answered that it does not exist", backend.ErrUnavailable, reached.TopicPath(topic))
	}
	return cmp.Or(err, ErrGone)
}

// IsPrivate knows the subscriptions of readers and of range reads, which have no origin and hold nothing of their own.
func IsPrivate(id string) bool {
	readable, _ := translate.SplitID(id)
	return strings.HasSuffix(readable, "."+subscriptionName+"-") || strings.HasSuffix(readable, ".range-read-")
}

// quietFor is how long a partition must send nothing of interest to count as read. Google gives a seek up to a minute.
func quietFor(placement store.Placement) time.Duration {
	if placement.StandIn {
		return time.Second
	}
	return time.Minute
}

// Run reads through a private subscription, which a tombstone names in case this replica dies.
func (r *Reader) Run(ctx context.Context) error {
	db := r.Store
	id := translate.SubscriptionID(db.Installation(), r.Name, subscriptionName, rand.Text())
	hold, err := db.ScratchInsert(ctx, store.Resources{
		Placement: r.Placement, List: []store.Resource{{ID: id, Partition: r.Resource.Partition, Subscription: subscriptionName}},
	}, scratchTerm)
	if err != nil {
		return err
	}
	if err = r.Backend.CreateSubscription(ctx, r.Resource.ID, id); errors.Is(err, backend.ErrNotFound) {
		return cmp.Or(db.ScratchDelete(ctx, hold), ConfirmGone(ctx, r.Backend, r.Resource.ID))
	} else if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
		defer cancel()
		if r.Backend.DeleteSubscription(ctx, id) == nil {
			_ = db.ScratchDelete(ctx, hold) // Failing that, the reconciler drops it.
		}
	}()
	var keeper sync.WaitGroup
	defer keeper.Wait()
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	keeper.Go(func() { stop(r.keep(reading, hold)) })
	if err := r.readAll(reading, id); err != nil && !errors.Is(err, ErrEnough) {
		return cmp.Or(context.Cause(reading), err)
	}
	return nil
}

// keep holds off the reconciler.
func (r *Reader) keep(ctx context.Context, hold store.Scratch) (err error) {
	for held := true; held && (r.IsWanted == nil || r.IsWanted()); {
		if gax.Sleep(ctx, scratchTerm/10) != nil {
			break
		}
		if hold, held, err = r.Store.ScratchRenew(ctx, hold, scratchTerm); err != nil {
			return err
		}
	}
	return ledger.ErrClosed
}

func (r *Reader) readAll(ctx context.Context, id string) error {
	if err := r.Seek(ctx, id); err != nil {
		return err
	}
	for failures := 1; ; failures++ {
		advanced, err := r.readStream(ctx, id)
		if err == nil {
			// The silence means nothing if the backend is out of reach.
			return r.Backend.CheckSubscription(ctx, id)
		}
		if advanced {
			failures = 0
		}
		if !errors.Is(err, backend.ErrUnavailable) || failures == maxFailures {
			return err
		}
		if err := gax.Sleep(ctx, failurePause); err != nil {
			return err
		}
	}
}

// readStream ends without an error once only new messages, or none, have come for a while: Pub/Sub tells no end.
func (r *Reader) readStream(ctx context.Context, id string) (advanced bool, err error) {
	streaming, stop := context.WithCancel(ctx)
	defer stop()
	stream, err := r.Backend.Open(streaming, r.Resource.ID, id, window)
	if err != nil {
		return false, err
	}
	quiet := quietFor(r.Placement)
	left := quiet
	if r.ExpectsOne {
		left *= firstWaits
	}
	for {
		waiting, silence := time.Now(), time.AfterFunc(left, stop)
		deliveries, err := stream.Receive()
		if silence.Stop(); err != nil && streaming.Err() != nil {
			return advanced, ctx.Err()
		} else if err != nil {
			return advanced, err
		}
		anyOld, err := r.Note(ctx, deliveries)
		if err == nil {
			err = r.Backend.Ack(ctx, id, backend.AckIDs(deliveries))
		}
		switch {
		case err != nil:
			return advanced, err
		case anyOld && streaming.Err() != nil:
			return true, backend.ErrUnavailable // They came just as the stream was given up.
		case anyOld:
			left, advanced, r.ExpectsOne = quiet, true, false
		default:
			left -= time.Since(waiting)
		}
	}
}
