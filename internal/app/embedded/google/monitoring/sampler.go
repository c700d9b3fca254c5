// Package monitoring is the part of Cloud Monitoring that tells a Pub/Sub subscription's backlog.
// Samples live in memory alone.
package monitoring

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	pb "cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/embedded/google/pubsub"
	"github.com/pulsub/pulsub/internal/base/parallel"
)

const (
	// Google's period is a minute and its lag two, which would make a trial look dead.
	defaultPeriod = 500 * time.Millisecond
	defaultLag    = 500 * time.Millisecond
	// attention is how long sampling goes on after a query, so that it costs nothing while nobody asks.
	attention = 10 * time.Minute
	// visibleRounds are kept for queries, and at most maxRounds with those that wait out their lag.
	visibleRounds = 3
	maxRounds     = 256
	tick          = 20 * time.Millisecond
)

// Service implements ListTimeSeries of google.monitoring.v3.MetricService.
type Service struct {
	pb.UnimplementedMetricServiceServer

	faults  *faults.Faults
	measure func() ([]pubsub.Backlog, error)
	asked   parallel.Signal

	mu      sync.Mutex
	askedAt time.Time
	// rounds are oldest first.
	rounds []round
}

// round is one sample of every subscription, in order of name.
type round struct {
	at       time.Time
	backlogs []pubsub.Backlog
}

// New returns a Service that has no samples until Run takes them.
func New(f *faults.Faults, measure func() ([]pubsub.Backlog, error)) *Service {
	return &Service{faults: f, measure: measure, asked: parallel.NewSignal()}
}

// Register adds the service's calls to a gRPC server.
func (s *Service) Register(server *grpc.Server) { pb.RegisterMetricServiceServer(server, s) }

// Run takes samples until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var last time.Time
	for {
		if s.isIdle() && parallel.Await(ctx, s.asked) != nil {
			return
		}
		if switches := s.faults.Switches(); !switches.NoMetrics && time.Since(last) >= cmp.Or(switches.MetricsPeriod, defaultPeriod) {
			last = time.Now()
			s.sample(last)
		}
		if faults.Delay(ctx, tick) != nil {
			return
		}
	}
}

func (s *Service) isIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.askedAt) > attention
}

// sample dates a round by its start, so that it covers all that was published before its time.
func (s *Service) sample(at time.Time) {
	backlogs, err := s.measure()
	if err != nil {
		return // An outage is a gap in the series. The host logs it.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rounds = slices.Delete(s.rounds, 0, max(0, s.visible()-visibleRounds))
	if len(s.rounds) < maxRounds {
		s.rounds = append(s.rounds, round{at, backlogs})
	}
}

// visible counts the rounds whose lag has passed. It needs s.mu.
func (s *Service) visible() int {
	lag := cmp.Or(s.faults.Switches().MetricsLag, defaultLag)
	count := 0
	for count < len(s.rounds) && time.Since(s.rounds[count].at) >= lag {
		count++
	}
	return count
}

// read gives the visible rounds, and keeps the sampling going.
func (s *Service) read() []round {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.askedAt = time.Now()
	s.asked.Raise()
	return slices.Clone(s.rounds[:s.visible()])
}
