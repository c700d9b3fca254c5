package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/store"
)

const (
	// Path is the route of the survey and of one topic's recovery.
	Path = "/pulsub/v1/recovery"
	// ResourcesPath takes resources back.
	ResourcesPath = Path + "/resources"
	// AcceptedPath gives up on losses.
	AcceptedPath = Path + "/accepted-losses"

	lookEvery = time.Second
	// The longest pauses between two steps: after a fault, and while only an operator can help.
	faultPause     = 30 * time.Second
	leftoversPause = 5 * time.Minute
)

// pacing spaces the steps of a recovery. While they change nothing, the pause between them doubles.
type pacing struct {
	stage   store.Break
	version store.Version
	pause   time.Duration
	due     time.Time
}

func (p *pacing) isDue(stage store.Break, version store.Version) bool {
	if !isSameStage(stage, p.stage) {
		p.stage, p.pause, p.due = stage, 0, time.Time{}
	}
	// A delete may have freed a name that something waits for.
	if soon := time.Now().Add(faultPause); version != p.version && p.due.After(soon) {
		p.due = soon
	}
	p.version = version
	return time.Now().After(p.due)
}

func (p *pacing) postpone(longest time.Duration) {
	p.pause = min(max(2*p.pause, lookEvery), longest)
	p.due = time.Now().Add(p.pause)
}

// lead recovers from a restore without being asked, on one replica at a time, until nothing is left to do.
func (s *Service) lead(ctx context.Context) {
	var pace pacing
	var logged string
	for ctx.Err() == nil {
		latest, err := s.config.Store.LatestBreak(ctx)
		if notice := latest.PauseNotice(time.Now()); err == nil && notice != logged {
			s.config.Logger.Warn(cmp.Or(notice, "the pause after the restore is over, and all policies act again"))
			logged = notice
		}
		if err != nil || !hasWork(latest) || s.config.Catalog.Sync(ctx) != nil || !pace.isDue(latest, s.config.Catalog.Version()) || !s.leads(ctx) {
			_ = gax.Sleep(ctx, lookEvery) // The loop looks at the context.
			continue
		}
		if err = s.step(ctx, latest); err != nil && ctx.Err() == nil {
			s.config.Logger.Warn("recovering from a restore, or looking for one, failed; it is tried again", "error", err)
		}
		if err != nil || latest.AwaitsSurvey() {
			pace.postpone(faultPause)
		} else {
			pace.postpone(leftoversPause)
		}
	}
}

func hasWork(b store.Break) bool {
	return b.Suspected || b.AwaitsSurvey() || b.Unrecovered > 0 || b.LeftResources > 0
}

func isSameStage(a, b store.Break) bool {
	return a.ResumedAt == b.ResumedAt && a.Suspected == b.Suspected && a.Surveyed == b.Surveyed && a.Unrecovered == b.Unrecovered
}

func (s *Service) leads(ctx context.Context) bool {
	replica, err := s.config.Replica.ID()
	if err != nil {
		return false
	}
	leads, _ := s.config.Store.RecoveryLead(ctx, replica) // The owner reports a database that is out of reach.
	return leads
}

func (s *Service) step(ctx context.Context, latest store.Break) (err error) {
	switch {
	case latest.Suspected:
		return s.judge(ctx, latest)
	case s.config.Manual:
		return s.config.Store.SurveyFinish(ctx, latest, nil)
	case latest.AwaitsSurvey():
		s.config.Logger.Warn("the database has been restored from a backup, or has failed over; recovering what it lacks from Google")
	}
	if latest.AwaitsSurvey() || latest.LeftResources > 0 {
		_, err = s.TakeBack(ctx, allNamespaces)
	}
	// What is out of reach holds up no other topic.
	return errors.Join(err, s.recoverAll(ctx))
}

func (s *Service) recoverAll(ctx context.Context) error {
	names, err := s.config.Store.TopicsToRecover(ctx)
	if len(names) == 0 {
		return err
	}
	var failed atomic.Int64
	err = parallel.All(MaxScans*(1+len(s.config.Replica.Peers())), names, func(name string) error {
		err := s.recoverAnywhere(ctx, Request{Topic: name})
		if err != nil {
			failed.Add(1)
			err = fmt.Errorf("%s: %w", name, err)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%d of %d topics are not recovered, such as %w", failed.Load(), len(names), err)
	}
	s.config.Logger.Info("recovered the topics' messages; pulsub recover tells the outcome", "topics", len(names))
	return nil
}

func (s *Service) recoverAnywhere(ctx context.Context, request Request) error {
	for ctx.Err() == nil {
		var result Result
		err := s.config.Owners.Call(ctx, func() (err error) {
			result, err = s.Recover(ctx, request)
			return err
		}, func(ctx context.Context, owner *client.Client) error {
			return owner.Call(ctx, http.MethodPost, Path, request, &result)
		})
		if err != nil || result.Done {
			return err
		}
	}
	return ctx.Err()
}
