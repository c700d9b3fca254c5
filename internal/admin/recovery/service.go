// Package recovery brings back what the database lacks after it has been restored from an older backup.
//
// Every resource at Pub/Sub says in its labels what it was made for, so those that the catalog lacks are taken back
// first. Every message there carries its position. A topic's owner reads each partition from where the backup ended,
// notes the positions that the ledger lacks, and splices them in. The topic stays in use until that last step. Each
// step is a transaction that works from what is still lacking, so a recovery that is interrupted or repeated does no harm.
package recovery

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/base/keylock"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/broker/readback"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/control/clusters"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// MaxScans bounds a replica's private subscriptions, each with a window in memory.
	MaxScans = 128
	// maxSlots bounds the topics on a replica that have finds, each with a connection to Postgres, or are on Lite.
	maxSlots = 8
	// answerWithin is before a load balancer gives up on a request.
	answerWithin = 20 * time.Second
	// resultLife is how long a result waits for its caller's next request.
	resultLife = time.Minute
)

// Request asks for one topic to be recovered.
type Request struct {
	Topic string `json:"topic"`
	// Since is at or before the backup. If it is zero, the latest break in service is looked into.
	Since  time.Time `json:"since,omitzero"`
	DryRun bool      `json:"dryRun"`
}

// Result is final once it is Done.
type Result struct {
	Topic string `json:"topic"`
	Done  bool   `json:"done"`
	// Read counts what has come from Pub/Sub, known or not.
	Read int64 `json:"read"`
	// Messages and Bytes are what the ledger lacked.
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// Holes counts the positions among those whose messages the backend does not have.
	Holes int64 `json:"holes"`
	// Gone are the partitions that the backend no longer has.
	Gone []int `json:"gone,omitempty"`
}

// Config is what a Service needs.
type Config struct {
	Store    *store.Store
	Catalog  *catalog.Catalog
	Backends *clusters.Backends
	Replica  *replica.Replica
	Logger   *slog.Logger
	Owner    *owner.Owner
	Topics   *topics.Service
	Owners   client.Owners
	// Manual leaves a restore to pulsub recover.
	Manual bool
}

// Service recovers the topics that this replica owns.
type Service struct {
	config       Config
	takingBack   keylock.Locks[struct{}]
	probed       sync.Map
	slots, scans *semaphore.Weighted
	recovering   keylock.Locks[pulsar.Topic]
	tasks        *parallel.Tasks

	mu   sync.Mutex
	jobs map[Request]*job
}

// job is a recovery, which outlives the requests that wait for it.
type job struct {
	*Service
	Request
	read   atomic.Int64
	done   chan struct{}
	result Result
	err    error
	// isRepeat is set for the second reading of the topic.
	isRepeat bool

	// opening guards these while the partitions are read.
	opening sync.Mutex
	hasSlot bool
	finds   *store.Finds
}

// Start recovers whenever a restore is noticed. If it is manual, which is for tests, it does so only when it is asked.
func Start(config Config) *Service {
	s := &Service{
		config: config, tasks: parallel.NewTasks(context.Background()),
		slots: semaphore.NewWeighted(maxSlots), scans: semaphore.NewWeighted(MaxScans), jobs: map[Request]*job{},
	}
	s.tasks.Go(s.lead)
	return s
}

// Close interrupts the recoveries in progress.
func (s *Service) Close() { s.tasks.Close() }

// readBack runs a reader once there is room for it.
func (s *Service) readBack(ctx context.Context, reader *readback.Reader) error {
	if err := s.scans.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.scans.Release(1)
	return reader.Run(ctx)
}

// Recover starts a recovery or joins the same one, and waits for a while. A partition's name stands for its topic.
func (s *Service) Recover(ctx context.Context, request Request) (Result, error) {
	name, err := pulsar.ParseTopic(request.Topic)
	if err != nil {
		return Result{}, err
	}
	if request.Since.After(time.Now()) {
		return Result{}, pulsar.Refuse(pulsar.Invalid, "since is in the future: give a time at or before that of the backup")
	}
	name, _ = name.Split()
	request.Topic, request.Since = name.String(), request.Since.UTC()
	j := s.join(request, name)
	select {
	case <-j.done:
		s.forget(j)
		return j.result, j.err
	case <-time.After(answerWithin):
		return Result{Topic: request.Topic, Read: j.read.Load()}, nil
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
}

func (s *Service) join(request Request, name pulsar.Topic) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[request]; j != nil {
		return j
	}
	j := &job{Service: s, Request: request, done: make(chan struct{}), result: Result{Topic: request.Topic}}
	s.jobs[request] = j
	s.tasks.Go(func(ctx context.Context) {
		if j.err = j.run(ctx, name); j.err != nil && ctx.Err() != nil {
			j.err = pulsar.Refuse(pulsar.Unavailable, "The server is shutting down: retry")
		}
		j.result.Done, j.result.Read = true, j.read.Load()
		close(j.done)
		time.AfterFunc(resultLife, func() { s.forget(j) })
	})
	return j
}

func (s *Service) forget(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[j.Request] == j {
		delete(s.jobs, j.Request)
	}
}
