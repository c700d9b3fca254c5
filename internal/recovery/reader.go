package recovery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/ledger"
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
	window = backend.Window{Messages: 5000, Bytes: 1 << 20, Lease: 10 * time.Second}

	errGone = errors.New("the backend's topic is gone")
)

// reader reads one of Pub/Sub's topics up to the present.
type reader struct {
	*Service
	backend   backend.Backend
	placement store.Placement
	resource  store.Resource
	// name shows in the id of the private subscription.
	name string
	// seek aims that subscription, and expectsOne says that a message must come of it.
	seek       func(ctx context.Context, id string) error
	expectsOne bool
	// note is shown all that arrives, and tells whether there was any of what is being read for.
	note func(context.Context, []backend.Delivery) (anyOld bool, err error)
	// isWanted is asked now and then.
	isWanted func() bool
}

// isPrivate knows the subscriptions of recoveries and of range reads, which have no origin and hold nothing of their own.
func isPrivate(id string) bool {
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

// run reads through a private subscription, which a tombstone names in case this replica dies.
func (r *reader) run(ctx context.Context) error {
	if err := r.scans.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.scans.Release(1)
	db := r.owner.Store
	id := translate.SubscriptionID(db.Installation(), r.name, subscriptionName, rand.Text())
	hold, err := db.ScratchInsert(ctx, store.Resources{
		Placement: r.placement, List: []store.Resource{{ID: id, Partition: r.resource.Partition, Subscription: subscriptionName}},
	}, scratchTerm)
	if err != nil {
		return err
	}
	if err = r.backend.CreateSubscription(ctx, r.resource.ID, id); errors.Is(err, backend.ErrNotFound) {
		return cmp.Or(db.ScratchDelete(ctx, hold), errGone)
	} else if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
		defer cancel()
		if r.backend.DeleteSubscription(ctx, id) == nil {
			_ = db.ScratchDelete(ctx, hold) // Failing that, the reconciler drops it.
		}
	}()
	var keeper sync.WaitGroup
	defer keeper.Wait()
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	keeper.Go(func() { stop(r.keep(reading, hold)) })
	if err := r.readAll(reading, id); err != nil {
		return cmp.Or(context.Cause(reading), err)
	}
	return nil
}

// keep holds off the reconciler.
func (r *reader) keep(ctx context.Context, hold store.Scratch) (err error) {
	for held := true; held && r.isWanted(); {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(scratchTerm / 10):
		}
		if hold, held, err = r.owner.Store.ScratchRenew(ctx, hold, scratchTerm); err != nil {
			return err
		}
	}
	return ledger.ErrClosed
}

func (r *reader) readAll(ctx context.Context, id string) error {
	if err := r.seek(ctx, id); err != nil {
		return err
	}
	for failures := 1; ; failures++ {
		advanced, err := r.readStream(ctx, id)
		if err == nil {
			// The silence means nothing if the backend is out of reach.
			return r.backend.CheckSubscription(ctx, id)
		}
		if advanced {
			failures = 0
		}
		if !errors.Is(err, backend.ErrUnavailable) || failures == maxFailures {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(failurePause):
		}
	}
}

// readStream ends without an error once only new messages, or none, have come for a while: Pub/Sub tells no end.
func (r *reader) readStream(ctx context.Context, id string) (advanced bool, err error) {
	streaming, stop := context.WithCancel(ctx)
	defer stop()
	stream, err := r.backend.Open(streaming, r.resource.ID, id, window)
	if err != nil {
		return false, err
	}
	quiet := quietFor(r.placement)
	left := quiet
	if r.expectsOne {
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
		anyOld, err := r.note(ctx, deliveries)
		if err == nil {
			err = r.acknowledge(ctx, id, deliveries)
		}
		switch {
		case err != nil:
			return advanced, err
		case anyOld && streaming.Err() != nil:
			return true, backend.ErrUnavailable // They came just as the stream was given up.
		case anyOld:
			left, advanced, r.expectsOne = quiet, true, false
		default:
			left -= time.Since(waiting)
		}
	}
}

func (r *reader) acknowledge(ctx context.Context, id string, deliveries []backend.Delivery) error {
	ackIDs := make([]string, len(deliveries))
	for i := range deliveries {
		ackIDs[i] = deliveries[i].AckID
	}
	return r.backend.Ack(ctx, id, ackIDs)
}
