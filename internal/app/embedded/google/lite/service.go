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
	"sync/atomic"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/grpc"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// Service implements the services of google.cloud.pubsublite.v1, and the operations that seeks start.
type Service struct {
	pb.UnimplementedAdminServiceServer
	pb.UnimplementedPublisherServiceServer
	pb.UnimplementedSubscriberServiceServer
	pb.UnimplementedCursorServiceServer
	pb.UnimplementedPartitionAssignmentServiceServer
	pb.UnimplementedTopicStatsServiceServer
	longrunningpb.UnimplementedOperationsServer

	config host.Config
	// now dates messages and judges retention. Throttles use the real clock.
	now func() time.Time
	// broker stays in place after its connection has ended, and then answers UNAVAILABLE.
	broker atomic.Pointer[broker]
}

// New returns a Service. Attach it before it serves.
func New(config host.Config) *Service { return &Service{config: config, now: time.Now} }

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
	conn.Go(b.sweepLoop)
	s.broker.Store(b)
	return nil
}

// TopicNames returns the paths of all topics, sorted.
func (s *Service) TopicNames() []string { return s.broker.Load().topics.names() }

// SubscriptionNames returns the paths of all subscriptions, sorted.
func (s *Service) SubscriptionNames() []string { return s.broker.Load().subscriptions.names() }
