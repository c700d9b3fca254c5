// Package ingest republishes, with positions, what Google's own publishers write to a topic's ingest topic.
//
// A message is acknowledged only once it is committed, so a crash stores some twice and loses none. One
// batch is in hand at a time, and what fails of it is tried again before the next, which keeps each key's order.
package ingest

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	firstPause = 100 * time.Millisecond
	// maxPause is well within a lease, which is extended once per attempt.
	maxPause = 5 * time.Second
	// stopGrace lets a pump that is stopping finish its batch, which would else be stored twice.
	stopGrace = 2 * time.Second
)

// window is a few seconds of one partition's throughput, so that what waits in the stream keeps its lease.
var window = backend.Window{Messages: 2000, Bytes: 8 << 20, Lease: time.Minute}

// Config is what a Pump needs.
type Config struct {
	Backend             backend.Backend
	Topic, Subscription string
	// Check refuses a message that can never be stored.
	Check func(*pulsar.Message) error
	// Store gives each message's outcome. It stores none after a failed one with the same key.
	Store func(context.Context, []*pulsar.Message) []error
	// Changed is called when Dropped moves.
	Changed func()
	Logger  *slog.Logger
}

// Pump moves one ingest topic's messages.
type Pump struct {
	Config
	dropped  atomic.Int64
	handled  recent
	failures rate.Sometimes
	stop     context.CancelFunc
	stopped  chan struct{}
}

// Start runs a pump until Close.
func Start(config Config) *Pump {
	ctx, stop := context.WithCancel(context.Background())
	p := &Pump{Config: config, failures: rate.Sometimes{Interval: time.Minute}, stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(p.stopped)
		for pauses := newPauses(); ctx.Err() == nil; {
			p.rest(ctx, pauses, p.drainStream(ctx))
		}
	}()
	return p
}

// Close waits for the batch in hand. It may be called again.
func (p *Pump) Close() {
	p.stop()
	<-p.stopped
}

// Dropped counts the messages that could not be stored, since the pump started.
func (p *Pump) Dropped() int64 { return p.dropped.Load() }

func newPauses() *gax.Backoff { return &gax.Backoff{Initial: firstPause, Max: maxPause, Multiplier: 2} }

func (p *Pump) rest(ctx context.Context, pauses *gax.Backoff, cause error) {
	if ctx.Err() == nil {
		p.failures.Do(func() { p.Logger.Warn("ingest is held up; its messages wait at Google", "error", cause) })
		_ = gax.Sleep(ctx, pauses.Pause()) // The caller looks at ctx next.
	}
}

func (p *Pump) drainStream(ctx context.Context) error {
	streaming, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, err := p.Backend.Open(streaming, p.Topic, p.Subscription, window)
	for err == nil {
		var deliveries []backend.Delivery
		if deliveries, err = stream.Receive(); err == nil {
			p.move(ctx, deliveries)
		}
	}
	return err
}

// move returns once every delivery is stored or dropped, or ctx has ended.
func (p *Pump) move(ctx context.Context, deliveries []backend.Delivery) {
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	for pauses := newPauses(); ctx.Err() == nil; {
		done, left, cause := p.attempt(finishing, deliveries)
		if err := p.Backend.Ack(finishing, p.Subscription, ackIDs(done)); err != nil {
			p.Logger.Warn("acknowledging ingested messages failed; they will be stored twice", "messages", len(done), "error", err)
		}
		if deliveries = left; len(left) == 0 {
			return
		}
		if err := p.Backend.Extend(ctx, p.Subscription, ackIDs(left), window.Lease); err != nil {
			p.Logger.Debug("extending ingested messages failed; they may be stored twice", "error", err)
		}
		p.rest(ctx, pauses, cause)
	}
}

func (p *Pump) attempt(ctx context.Context, deliveries []backend.Delivery) (done, left []backend.Delivery, cause error) {
	var storable, repeats []backend.Delivery
	var messages []*pulsar.Message
	taken := map[string]bool{}
	for i, delivery := range deliveries {
		if p.handled.has(delivery.ServiceID) {
			done = append(done, delivery)
			continue
		}
		// A second arrival within one batch waits for the outcome of the first.
		if taken[delivery.ServiceID] {
			repeats = append(repeats, delivery)
			continue
		}
		taken[delivery.ServiceID] = true
		if err := p.Check(&delivery.Message); err != nil {
			p.Logger.Warn("an ingested message cannot be stored, and is dropped", "googleMessageId", delivery.ServiceID, "error", err)
			p.dropped.Add(1)
			p.handled.add(delivery.ServiceID)
			p.Changed()
			done = append(done, delivery)
			continue
		}
		storable, messages = append(storable, delivery), append(messages, &deliveries[i].Message)
	}
	for i, err := range p.Store(ctx, messages) {
		if err == nil {
			p.handled.add(storable[i].ServiceID)
			done = append(done, storable[i])
		} else {
			left, cause = append(left, storable[i]), err
		}
	}
	for _, repeat := range repeats {
		if p.handled.has(repeat.ServiceID) {
			done = append(done, repeat)
		} else {
			left = append(left, repeat)
		}
	}
	return done, left, cause
}

func ackIDs(deliveries []backend.Delivery) []string {
	ids := make([]string, len(deliveries))
	for i := range deliveries {
		ids[i] = deliveries[i].AckID
	}
	return ids
}
