// Package dispatch delivers a subscription's messages to its consumers. It knows no transport.
//
// The ledger says which messages exist and the cursor which are done; the backend only carries them. So
// whatever arrives is checked: a duplicate is dropped, an early one is held, and a missing one is read
// again. A cursor is stored before the backend is acknowledged. A message that a consumer gives back is
// never given back to the backend, which would repeat all later ones: it is kept here, and parked in
// Postgres. Delivery is at least once, and first deliveries are in order within a partition.
package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Timing holds the dispatcher's delays, so that tests need not wait for them.
type Timing struct {
	// Tick is how often deadlines, gaps and delays are looked at.
	Tick time.Duration
	// GapPatience is how long a message may be missing once a later one has come, and SilencePatience
	// when nothing comes at all. Each doubles while reading again does not help.
	GapPatience, SilencePatience time.Duration
	// ParkAfter is how long a consumer may hold a message before it is parked.
	ParkAfter time.Duration
	// Idle is how long streams stay open, and a consumer shows, after the last use.
	Idle time.Duration
	// SeekMargin, unless zero, stands in for the ledger's.
	SeekMargin time.Duration
	// IngestPatience, unless zero, stands in for an ingest's.
	IngestPatience time.Duration
}

func (t Timing) seekMargin() time.Duration { return cmp.Or(t.SeekMargin, ledger.SeekMargin) }

// DefaultTiming suits Google, where a new stream can take seconds to start.
var DefaultTiming = Timing{
	Tick: 100 * time.Millisecond, GapPatience: time.Second, SilencePatience: 5 * time.Second,
	ParkAfter: 30 * time.Second, Idle: time.Minute,
}

// closeTimeout bounds the last calls to the backend. They only speed up the next owner's start.
const closeTimeout = 2 * time.Second

// Env is what the subscriptions of one owned topic share.
type Env struct {
	ledger.Env
	Timing    Timing
	ReadAhead *ReadAhead
	// Owned is false once the lease may have passed to another replica, as after a pause of this one.
	Owned  func() bool
	Logger *slog.Logger
}

// Subscription is one name on any number of a topic's partitions.
type Subscription struct {
	env Env
	// ctx ends the calls to the backend that outlive a stream, and tasks counts all goroutines.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// mu guards the rest, and every feed. It is taken before a log's lock, and never held during I/O.
	mu sync.Mutex
	// feeds are in order of partition.
	feeds     []*feed
	consumers map[pulsar.Client]*shownClient
	receipts  map[string]*receipt
	// attached are the consumers that stay connected, in order of arrival. served counts what they were
	// pushed, acked is what they have acknowledged since the last write, and nudged asks for both to go on.
	attached []*Consumer
	served   int64
	acked    []*message
	nudged   chan struct{}
	// news is closed and replaced when a waiting receiver should look again.
	news chan struct{}
	// streaming is not nil while the feeds read from the backend.
	streaming     context.Context
	stopStreaming context.CancelFunc
	waiting       int
	lastUsed      time.Time
	// firstFeed moves on with each receive, so that no partition starves.
	firstFeed        int
	parked           tally
	draining, closed bool
	// ticksSlowly is set while the ticks are far apart.
	ticksSlowly bool
	// stopped is closed when closed is set.
	stopped chan struct{}
}

// New makes a subscription with no partition yet. It holds no stream until someone receives.
func New(env Env) *Subscription {
	s := &Subscription{
		env: env, consumers: map[pulsar.Client]*shownClient{}, receipts: map[string]*receipt{},
		news: make(chan struct{}), nudged: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Attach adds the subscription's part in a partition. Consumers that are waiting get its messages at once.
func (s *Subscription) Attach(log *ledger.Log, stored *store.Subscription, state *store.CursorState) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, err := newFeed(s, log, stored, state)
	if err != nil {
		return err
	}
	at, _ := s.find(log.Index)
	s.feeds = slices.Insert(s.feeds, at, f)
	f.regroup()
	s.announce()
	return nil
}

// Detach removes the part in a partition, and tells how many are left. It returns what that part delivered.
func (s *Subscription) Detach(partition int) (delivered store.Point, left int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, found := s.find(partition); found {
		f := s.feeds[at]
		s.feeds = slices.Delete(s.feeds, at, at+1)
		f.discard()
		delivered = store.Point{Offset: f.traffic.out.Messages, Bytes: f.traffic.out.Bytes}
		s.announceEnd()
	}
	return delivered, len(s.feeds)
}

func (s *Subscription) find(partition int) (int, bool) {
	return slices.BinarySearchFunc(s.feeds, partition, func(f *feed, index int) int { return cmp.Compare(f.log.Index, index) })
}

// scope gives one partition's feed, or for pulsar.NoPartition all.
func (s *Subscription) scope(partition int) []*feed {
	if partition == pulsar.NoPartition {
		return s.feeds
	}
	if at, found := s.find(partition); found {
		return s.feeds[at : at+1]
	}
	return nil
}

// Connected counts the consumers that are attached to or waiting on a partition, or for pulsar.NoPartition any.
func (s *Subscription) Connected(partition int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected(partition)
}

func (s *Subscription) connected(partition int) int {
	connected := s.waitingOn(partition)
	for _, c := range s.attached {
		if pulsar.Overlap(c.partition, partition) {
			connected++
		}
	}
	return connected
}

func (s *Subscription) waitingOn(partition int) (waiting int) {
	for _, c := range s.consumers {
		for request := range c.waiting {
			if len(c.attached) == 0 && pulsar.Overlap(request.Partition, partition) {
				waiting++
			}
		}
	}
	return waiting
}

// announce tells the consumers that there may be messages for them.
func (s *Subscription) announce() {
	s.env.Changed()
	s.resumeTicks()
	if s.waiting > 0 {
		close(s.news)
		s.news = make(chan struct{})
	}
	if len(s.attached) > 0 {
		s.nudge()
	}
}

// announceEnd tells the consumers that they may have to leave.
func (s *Subscription) announceEnd() {
	s.announce()
	for _, c := range s.attached {
		c.signal()
	}
}

func (s *Subscription) nudge() {
	select {
	case s.nudged <- struct{}{}:
	default:
	}
}

// Drain makes every receive, waiting or yet to come, return at once. Commits still work.
func (s *Subscription) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.announceEnd()
}

// Stop ends all delivery without waiting. What was not committed comes again from the next owner.
func (s *Subscription) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closeStreams()
	s.closed = true
	close(s.stopped)
	s.announceEnd()
}

// Close stops the subscription, and waits for its goroutines.
func (s *Subscription) Close() {
	s.Stop()
	timeout := time.AfterFunc(closeTimeout, s.cancel)
	defer timeout.Stop()
	s.tasks.Wait()
	s.cancel()
}

// background runs a call to the backend. The lock must be held.
func (s *Subscription) background(task func(context.Context)) {
	if !s.closed {
		s.tasks.Go(func() { task(s.ctx) })
	}
}

// closeStreams also lets go of every message that is not parked.
func (s *Subscription) closeStreams() {
	if s.streaming == nil {
		return
	}
	s.storeAcks()
	s.stopStreaming()
	s.streaming = nil
	s.takeFromReceipts(func(*message) bool { return true })
	for _, f := range s.feeds {
		f.dropReadAhead()
	}
	s.env.Changed()
}

// openStreams opens the streams that a request needs.
func (s *Subscription) openStreams(feeds []*feed) {
	if s.streaming == nil {
		s.streaming, s.stopStreaming = context.WithCancel(s.ctx)
		s.ticksSlowly = false
		streaming := s.streaming
		s.tasks.Go(func() { s.maintain(streaming) })
	}
	for _, f := range feeds {
		f.startStream()
	}
}
