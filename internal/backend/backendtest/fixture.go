package backendtest

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

const (
	topicName = "persistent://pulsub/conformance/check"
	retention = time.Hour
)

// window has room for all that a check publishes, and a lease that outlasts the check.
var window = backend.Window{Messages: 10_000, Bytes: 100 << 20, Lease: 10 * time.Minute}

// fixture is one check's view of the backend. Its methods fail the check on any error.
type fixture struct {
	backend.Backend
	Options
	t   *testing.T
	ctx context.Context
}

// NewTopicID gives an id that nothing has used.
func NewTopicID() string { return translate.TopicID(Installation, topicName, rand.Text()) }

// NewSubscriptionID gives an id that nothing has used.
func NewSubscriptionID() string {
	return translate.SubscriptionID(Installation, topicName, "reader", rand.Text())
}

// Entries gives the entries of ledger 1 from first up to, and not including, end.
func Entries(first, end int64) []pulsar.Entry {
	var entries []pulsar.Entry
	for n := first; n < end; n++ {
		entries = append(entries, pulsar.Entry{
			Message:     pulsar.Message{Payload: []byte(strconv.FormatInt(n, 10))},
			Position:    pulsar.Position{Ledger: 1, Entry: n},
			PublishTime: time.UnixMilli(1_700_000_000_000 + n),
		})
	}
	return entries
}

// The cleanups come first: a create that fails may still have run.

func (f *fixture) newTopic() string {
	topic := NewTopicID()
	f.t.Cleanup(func() { assert.NoError(f.t, f.DeleteTopic(context.WithoutCancel(f.ctx), topic)) })
	require.NoError(f.t, f.CreateTopic(f.ctx, topic, retention))
	return topic
}

func (f *fixture) newSubscription(topic string) string {
	subscription := NewSubscriptionID()
	f.t.Cleanup(func() { assert.NoError(f.t, f.DeleteSubscription(context.WithoutCancel(f.ctx), subscription)) })
	require.NoError(f.t, f.CreateSubscription(f.ctx, topic, subscription))
	return subscription
}

// newReader makes a topic and a subscription, and starts reading.
func (f *fixture) newReader() *reader {
	topic := f.newTopic()
	return f.read(topic, f.newSubscription(topic))
}

func (f *fixture) publish(topic string, entries []pulsar.Entry) []pulsar.Entry {
	require.NoError(f.t, f.Publish(f.ctx, topic, entries))
	return entries
}

// instant gives a time that the service puts after all earlier publishes and before all later ones.
func (f *fixture) instant() time.Time {
	time.Sleep(f.ClockSkew)
	defer time.Sleep(f.ClockSkew)
	return time.Now()
}

// eventuallyNotFound allows a deletion some time to spread.
func (f *fixture) eventuallyNotFound(call func() error) {
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		assert.ErrorIs(t, call(), backend.ErrNotFound)
	}, f.Patience, f.Quiet)
}

// reader consumes as the contract asks: it opens another stream when one ends.
type reader struct {
	*fixture
	topic, subscription string
	arrivals            chan backend.Delivery
	// stopped is closed once failure is set.
	stopped chan struct{}
	failure error
}

func (f *fixture) read(topic, subscription string) *reader {
	r := &reader{
		fixture: f, topic: topic, subscription: subscription,
		arrivals: make(chan backend.Delivery), stopped: make(chan struct{}),
	}
	go func() {
		defer close(r.stopped)
		for r.failure = r.drainStream(); errors.Is(r.failure, backend.ErrUnavailable); {
			r.failure = r.drainStream()
		}
	}()
	f.t.Cleanup(func() { <-r.stopped })
	return r
}

func (r *reader) drainStream() error {
	stream, err := r.Open(r.ctx, r.topic, r.subscription, window)
	for err == nil {
		var deliveries []backend.Delivery
		deliveries, err = stream.Receive()
		if err == nil && len(deliveries) == 0 {
			return errors.New("the stream gave neither a delivery nor an error")
		}
		for _, delivery := range deliveries {
			select {
			case r.arrivals <- delivery:
			case <-r.ctx.Done():
				return r.ctx.Err()
			}
		}
	}
	return err
}

func (r *reader) next(within time.Duration) (delivery backend.Delivery, arrived bool) {
	select {
	case delivery = <-r.arrivals:
		return delivery, true
	case <-r.stopped:
		require.FailNow(r.t, "the stream failed", "%v", r.failure)
	case <-time.After(within):
	}
	return delivery, false
}

// collect waits until each wanted entry has arrived intact, and gives their first arrivals as they came.
// With ack it acknowledges all that arrives, since Google may hold back later messages until then.
func (r *reader) collect(want []pulsar.Entry, ack bool) []backend.Delivery {
	missing := map[pulsar.Position]pulsar.Entry{}
	for _, entry := range want {
		missing[entry.Position] = entry
	}
	var firsts, unacked []backend.Delivery
	for deadline := time.Now().Add(r.Patience); len(missing) > 0; {
		require.True(r.t, time.Now().Before(deadline), "%d of %d entries never arrived", len(missing), len(want))
		delivery, arrived := r.next(20 * time.Millisecond)
		if arrived {
			unacked = append(unacked, delivery)
			if entry, wanted := missing[delivery.Position]; wanted {
				r.requireIntact(entry, delivery)
				delete(missing, delivery.Position)
				firsts = append(firsts, delivery)
			}
		}
		if ack && (!arrived || len(missing) == 0) {
			r.ack(unacked...)
			unacked = nil
		}
	}
	return firsts
}

func (r *reader) requireIntact(want pulsar.Entry, got backend.Delivery) {
	require.False(r.t, got.Foreign)
	require.NotEmpty(r.t, got.ServiceID)
	// Compared apart, so that a failure does not print megabytes.
	require.True(r.t, string(want.Payload) == string(got.Payload), "the payload of %v differs", want.Position)
	want.Payload, got.Payload = nil, nil
	require.Equal(r.t, want, got.Entry)
}

func (r *reader) ack(deliveries ...backend.Delivery) {
	require.NoError(r.t, r.Ack(r.ctx, r.subscription, ackIDs(deliveries)))
}

func (r *reader) extend(deliveries []backend.Delivery, lease time.Duration) {
	require.NoError(r.t, r.Extend(r.ctx, r.subscription, ackIDs(deliveries), lease))
}

// requireQuiet asks that nothing arrives or, where the service may redeliver, that arrivals stop.
func (r *reader) requireQuiet(watch time.Duration) {
	for deadline := time.Now().Add(r.Patience); ; {
		delivery, arrived := r.next(watch)
		if !arrived {
			return
		}
		require.True(r.t, r.Redelivers && time.Now().Before(deadline), "entry %v should not have come", delivery.Position)
		r.ack(delivery)
	}
}

func ackIDs(deliveries []backend.Delivery) []string {
	ids := make([]string, len(deliveries))
	for i := range deliveries {
		ids[i] = deliveries[i].AckID
	}
	return ids
}
