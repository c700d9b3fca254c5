package move

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/store"
)

var retryPauses = gax.Backoff{Initial: 250 * time.Millisecond, Max: 30 * time.Second}

// hopelessError ends a move. Any other error is tried again.
type hopelessError struct{ error }

// job is a move, for as long as this replica owns its topic.
type job struct {
	*Service
	move   *store.Move
	topic  *owner.Topic
	target backend.Backend
	// copies are by partition id.
	copies map[int64]*partitionCopy
	// sought has, by subscription id, the offset from which its new resource delivers.
	sought map[int64]int64
}

// run tells whether the move has ended.
func (s *Service) run(ctx context.Context, id int64, topic *owner.Topic) (ended bool) {
	m, err := s.config.Store.MoveByID(ctx, id)
	if err != nil || m == nil || m.EndedAt != nil {
		return false
	}
	j := &job{Service: s, move: m, topic: topic, copies: map[int64]*partitionCopy{}, sought: map[int64]int64{}}
	logger := s.config.Logger.With("topic", m.Topic, "move", id)
	for pauses := retryPauses; ; {
		done, err := j.step(ctx)
		hopeless, givenUp := errors.AsType[hopelessError](err)
		switch {
		case done:
			logger.Info("the topic has moved to Pub/Sub", "cluster", m.Target.Placement.Cluster, "messages", m.Progress.CopiedMessages)
			return true
		case givenUp:
			logger.Error("the move has failed, and the topic stays on Lite", "error", err)
			return s.config.Store.MoveAbandon(ctx, id, store.MoveFailed, hopeless.Error()) == nil
		case ctx.Err() != nil || errors.Is(err, store.ErrMoveEnded) || !topic.IsLoaded():
			return false
		case err == nil:
			pauses = retryPauses
			continue
		}
		logger.Warn("the move is held up; it is tried again", "error", err)
		if errors.Is(j.report(ctx, store.MoveCopying, err.Error()), store.ErrMoveEnded) {
			return false
		}
		if gax.Sleep(ctx, pauses.Pause()) != nil {
			return false
		}
	}
}

// step copies for a while, and switches if little is left.
func (j *job) step(ctx context.Context) (done bool, err error) {
	if !j.topic.IsLoaded() {
		return false, ledger.ErrClosed
	}
	if j.target, err = j.config.Backends.At(j.move.Target.Placement); err != nil {
		return false, err
	}
	if j.move.State == store.MoveQueued {
		if err := j.report(ctx, store.MoveCopying, ""); err != nil {
			return false, err
		}
	}
	if err := j.makeTopics(ctx); err != nil {
		return false, err
	}
	if err := j.copyRound(ctx); err != nil {
		return false, err
	}
	if !j.isNearlyLevel() {
		return false, j.report(ctx, store.MoveCopying, j.outpacedReason())
	}
	if j.hasOutsidePublishers() {
		err := j.report(ctx, store.MoveCopying, outsideReason)
		return false, cmp.Or(err, gax.Sleep(ctx, roundTime))
	}
	if err := cmp.Or(j.topic.ObserveCursors(ctx), j.checkBacklogAges(ctx)); err != nil {
		return false, err
	}
	// Google takes seconds over a subscription, so they are made before the topic is locked, and the copy catches up again.
	if made, err := j.makeSubscriptions(ctx); made || err != nil {
		return false, err
	}
	err = j.trySwitch(ctx)
	return err == nil, err
}

func (j *job) report(ctx context.Context, state store.MoveState, reason string) error {
	j.move.State, j.move.Reason = state, reason
	j.measure(ctx)
	return j.config.Store.MoveReport(ctx, j.move, j.topic.Lease)
}

// measure leaves the last figures if it cannot have new ones.
func (j *job) measure(ctx context.Context) {
	var progress store.MoveProgress
	for _, c := range j.copies {
		reached, _, err := c.log.At(ctx, max(c.next, c.log.Start().Offset))
		if err != nil {
			return
		}
		end := c.log.End()
		progress.CopiedMessages += reached.Offset - c.first.Offset
		progress.CopiedBytes += reached.Bytes - c.first.Bytes
		progress.RemainingMessages += end.Offset - reached.Offset
		progress.RemainingBytes += end.Bytes - reached.Bytes
	}
	if len(j.copies) > 0 {
		j.move.Progress = progress
	}
}
