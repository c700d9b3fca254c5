// Package move takes a topic from Lite to Pub/Sub while it is in use.
//
// Positions and cursors are in Postgres, and name no backend. So the topic's owner copies each retained message,
// with its position, to a new Pub/Sub topic per partition, and follows the traffic. When little is left it holds
// the publishers, copies the rest, and commits the new resources in one transaction that also ends its lease.
// Before that commit the topic is whole on Lite, and after it on Pub/Sub. A message that is copied twice, after
// a crash, has the same position both times, and is delivered once.
package move

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/clusters"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/store"
)

const (
	// lookEvery is how soon a move goes on after its topic has changed hands.
	lookEvery = time.Second
	// maxRunning moves run on a replica at once, and the others are queued.
	maxRunning = 16
	// maxCopying partitions are copied at once, each with a group in memory.
	maxCopying = 128
)

// Config is what a Service needs.
type Config struct {
	Store    *store.Store
	Catalog  *catalog.Catalog
	Backends *clusters.Backends
	Replica  *replica.Replica
	Logger   *slog.Logger
	Owner    *owner.Owner
	Topics   *topics.Service
}

// Service runs the moves of the topics that this replica owns.
type Service struct {
	config  Config
	copying *semaphore.Weighted
	wake    parallel.Signal
	tasks   *parallel.Tasks

	mu      sync.Mutex
	running map[int64]context.CancelFunc
}

// Start resumes the moves that are in progress.
func Start(config Config) *Service {
	s := &Service{
		config: config, copying: semaphore.NewWeighted(maxCopying),
		wake: parallel.NewSignal(), tasks: parallel.NewTasks(context.Background()), running: map[int64]context.CancelFunc{},
	}
	s.tasks.Go(s.supervise)
	return s
}

// Close leaves the moves to their topics' next owners.
func (s *Service) Close() { s.tasks.Close() }

func (s *Service) supervise(ctx context.Context) {
	for look := time.Tick(lookEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-look:
		case <-s.wake:
		}
		if err := s.startDue(ctx); err != nil {
			s.config.Logger.Debug("looking after the moves failed; it is tried again", "error", err)
		}
	}
}

func (s *Service) startDue(ctx context.Context) error {
	due, err := s.config.Store.MovesInProgress(ctx)
	if len(due) == 0 {
		return err
	}
	if err := s.config.Catalog.Sync(ctx); err != nil {
		return err
	}
	var errs []error
	for _, m := range due {
		if m.TopicID == 0 {
			errs = append(errs, s.config.Store.MoveAbandon(ctx, m.ID, store.MoveCancelled, "The topic was deleted"))
		} else if meta := s.config.Catalog.TopicByID(m.TopicID); meta != nil && s.hasRoomFor(m.ID) {
			// Whichever replica can load the topic moves it.
			if topic, err := s.config.Owner.Load(ctx, meta); err == nil {
				s.launch(ctx, m.ID, topic)
			}
		}
	}
	return errors.Join(errs...)
}

func (s *Service) hasRoomFor(id int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running[id] == nil && len(s.running) < maxRunning
}

func (s *Service) launch(ctx context.Context, id int64, topic *owner.Topic) {
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[id] = cancel
	s.tasks.Go(func(context.Context) {
		finished := s.run(ctx, id, topic)
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.running, id); finished {
			s.wake.Raise()
		}
	})
}

func (s *Service) interrupt(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.running[id]; cancel != nil {
		cancel()
	}
}
