// Package lite is a Pub/Sub Lite server for one machine, stored in Postgres.
//
// A partition is a log of batches, each stored as the bytes that a subscriber is sent. A subscription is
// one committed cursor per partition.
//
// All that is in memory belongs to a broker, which lasts as long as one storage.Conn. What calls can
// see changes only after the commit. What must run ahead of it, such as the next offset, belongs to the
// connection's writer. No lock but broker.admin and partition.trimming is held across I/O.
package lite

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/grpc"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// Config is what a Service needs from its host.
type Config struct {
	Faults *faults.Faults
	Logger *slog.Logger
	// Unthrottled lifts the publish and subscribe capacity of partitions.
	Unthrottled bool
}

// Service implements the services of google.cloud.pubsublite.v1, and the operations that seeks start.
type Service struct {
	pb.UnimplementedAdminServiceServer
	pb.UnimplementedPublisherServiceServer
	pb.UnimplementedSubscriberServiceServer
	pb.UnimplementedCursorServiceServer
	pb.UnimplementedPartitionAssignmentServiceServer
	pb.UnimplementedTopicStatsServiceServer
	longrunningpb.UnimplementedOperationsServer

	config Config
	// now dates messages and judges retention. Throttles use the real clock.
	now func() time.Time
	// broker stays in place after its connection has ended, and then answers UNAVAILABLE.
	broker   atomic.Pointer[broker]
	stopping chan struct{}
	helpers  sync.WaitGroup // the goroutines of streams
}

// New returns a Service. Attach it before it serves.
func New(config Config) *Service {
	return &Service{config: config, now: time.Now, stopping: make(chan struct{})}
}

// Register adds the service's calls to a gRPC server.
func (s *Service) Register(server *grpc.Server) {
	pb.RegisterAdminServiceServer(server, s)
	pb.RegisterPublisherServiceServer(server, s)
	pb.RegisterSubscriberServiceServer(server, s)
	pb.RegisterCursorServiceServer(server, s)
	pb.RegisterPartitionAssignmentServiceServer(server, s)
	pb.RegisterTopicStatsServiceServer(server, s)
	longrunningpb.RegisterOperationsServer(server, s)
}

// Attach loads what is stored, and serves it for as long as the connection lasts.
func (s *Service) Attach(conn *storage.Conn) error {
	b := newBroker(conn, s.config, s.now)
	if err := b.load(); err != nil {
		return fmt.Errorf("load Lite's topics and subscriptions: %w", err)
	}
	b.jobs.Go(b.sweepLoop)
	s.broker.Store(b)
	return nil
}

// Detach waits for the background work of the attached connection, which must have ended.
func (s *Service) Detach() { s.broker.Load().jobs.Wait() }

// EndStreams ends all streams, present and future, with UNAVAILABLE. Call it once.
func (s *Service) EndStreams() { close(s.stopping) }

// Wait waits for the goroutines of ended streams. Call it after the gRPC server has stopped.
func (s *Service) Wait() { s.helpers.Wait() }

// TopicNames returns the paths of all topics, sorted.
func (s *Service) TopicNames() []string { return s.broker.Load().topics.names() }

// SubscriptionNames returns the paths of all subscriptions, sorted.
func (s *Service) SubscriptionNames() []string { return s.broker.Load().subscriptions.names() }
