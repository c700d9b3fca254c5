package topics

import (
	"context"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Exclusively calls act while this replica makes no other change of the topic.
func (s *Service) Exclusively(ctx context.Context, name pulsar.Topic, act func() error) error {
	unlock, err := s.changing.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return act()
}

// Bury removes a tombstone's resources now, or else leaves them to the reconciler.
func (s *Service) Bury(ctx context.Context, tombstone *store.Tombstone) Outcome {
	return Outcome{Leftovers: !s.buryNow(ctx, []*store.Tombstone{tombstone})}
}
