// Package pubsub is a Google Cloud Pub/Sub server for one machine, stored in Postgres.
//
// A topic is a log, stored once, with a row per Publish call. A subscription is the set of offsets
// that it has acknowledged in that log. Ack deadlines live in memory alone, so after a restart whatever
// was not acknowledged comes again.
//
// All that is in memory belongs to a broker, which lasts as long as one storage.Conn. Changes to
// topics and subscriptions, and publishes, are staged on that connection's writer, one at a time, so
// they need no lock against each other. Delivery locks one subscription, and never across I/O.
// Lock order: subscription, then any one of topic, broker and tail cache.
package pubsub

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// Config is what a Service needs from its host.
type Config struct {
	Faults *faults.Faults
	Logger *slog.Logger
	// Unthrottled lifts the cap of 1 MB/s per ordering key.
	Unthrottled bool
}

// Service implements google.pubsub.v1.Publisher and Subscriber.
type Service struct {
	pb.UnimplementedPublisherServer
	pb.UnimplementedSubscriberServer

	config Config
	// now dates messages and judges retention and expiry. Ack deadlines use the real clock.
	now func() time.Time
	// broker stays in place after its connection has ended, and then answers UNAVAILABLE.
	broker    atomic.Pointer[broker]
	throttle  throttle
	stopping  chan struct{}
	receivers sync.WaitGroup
}

// New returns a Service. Attach it before it serves.
func New(config Config) *Service {
	return &Service{config: config, now: time.Now, stopping: make(chan struct{})}
}

// Register adds the service's calls to a gRPC server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	pb.RegisterPublisherServer(server, s)
	pb.RegisterSubscriberServer(server, s)
}

// Attach loads topics and subscriptions, and serves them for as long as the connection lasts.
func (s *Service) Attach(conn *storage.Conn) error {
	b := newBroker(conn, s.config, s.now)
	if err := b.load(); err != nil {
		return fmt.Errorf("load topics and subscriptions: %w", err)
	}
	b.jobs.Go(b.flushLoop)
	b.jobs.Go(b.sweepLoop)
	s.broker.Store(b)
	return nil
}

// Detach waits for the background work of the attached connection, which must have ended.
func (s *Service) Detach() { s.broker.Load().jobs.Wait() }

// Flush stores the acknowledgements taken so far.
func (s *Service) Flush(ctx context.Context) error { return s.broker.Load().flush(ctx) }

// EndPulls ends all pulls and streams, present and future, with UNAVAILABLE. Call it once.
func (s *Service) EndPulls() { close(s.stopping) }

// Wait waits for the goroutines of ended streams. Call it after the gRPC server has stopped.
func (s *Service) Wait() { s.receivers.Wait() }

// TopicNames returns the paths of all topics, sorted.
func (s *Service) TopicNames() []string { return s.broker.Load().topics.names() }

// SubscriptionNames returns the paths of all subscriptions, sorted.
func (s *Service) SubscriptionNames() []string { return s.broker.Load().subscriptions.names() }
