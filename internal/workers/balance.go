package workers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/store"
)

// leastBusy gives the replica that a new worker should run on. This one wins a tie.
func (s *Supervisor) leastBusy(ctx context.Context, self int64) (int64, error) {
	peers := s.config.Replica.Peers()
	if len(peers) == 0 {
		return self, nil
	}
	counts, err := s.config.Store.WorkersByReplica(ctx)
	for _, peer := range peers {
		if counts[peer.ID] < counts[self] {
			self = peer.ID
		}
	}
	return self, err
}

// balance hands a few workers over if this replica has more than its share.
func (s *Supervisor) balance(ctx context.Context) error {
	runs := s.locals()
	peers := s.config.Replica.ProvenPeers()
	if len(runs) < 2 || len(peers) == 0 {
		return nil
	}
	counts, err := s.config.Store.WorkersByReplica(ctx)
	if err != nil {
		return err
	}
	others := make([]int, len(peers))
	for i, peer := range peers {
		others[i] = counts[peer.ID]
	}
	own := len(runs)
	runs = slices.DeleteFunc(runs, func(r *run) bool { return time.Since(r.launchedAt) < s.config.Replica.Timing().Stay })
	for _, i := range replica.Moves(own, others, slices.Repeat([]int{1}, len(runs))) {
		to := slices.MinFunc(peers, func(a, b replica.Peer) int { return cmp.Compare(counts[a.ID], counts[b.ID]) })
		counts[to.ID]++
		err = errors.Join(err, s.handOver(runs[i], to))
	}
	return err
}

// handOver leaves a worker that a command has to that. Calls for the worker wait, and are then passed on.
func (s *Supervisor) handOver(r *run, to replica.Peer) error {
	name := r.row.WorkerName
	unlock, free := s.changing.TryLock(name)
	if !free {
		return nil
	}
	defer unlock()
	if s.current(name) != r {
		return nil
	}
	r.logger.Info("handing the worker over to even out the load", "to", to.URL)
	last := r.stop()
	if err := s.config.Store.WorkerHandOver(s.writes, last.lease, &last.row, to.ID); err != nil && !errors.Is(err, store.ErrFenced) {
		return err
	}
	s.forget(name)
	return nil
}
