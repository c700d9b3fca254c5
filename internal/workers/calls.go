package workers

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

var (
	errNotPublisher = pulsar.Refuse(pulsar.Conflict, "The worker is of kind consume, and only one of kind publish takes messages")
	errNotConsumer  = pulsar.Refuse(pulsar.Conflict, "The worker is of kind publish, and only one of kind consume has messages to receive")
	errStarting     = pulsar.Refuse(pulsar.Unavailable, "The worker is still starting: retry")
)

// Publish feeds a publish worker, and gives a result per physical message. Like the other calls it fails
// with a replica.ElsewhereError if another replica runs the worker.
func (s *Supervisor) Publish(ctx context.Context, name Name, inputs []pipe.Input) (results []pipe.Result, err error) {
	var turnedAway bool
	publish := func(r *run, started engine) (err error) {
		if started.publisher == nil {
			return errNotPublisher
		}
		if err := r.mayOverride(ctx, inputs); err != nil {
			return err
		}
		results, err = started.publisher.Publish(ctx, inputs)
		turnedAway = err != nil && ctx.Err() == nil && r.ctx.Err() != nil
		return err
	}
	// A run that had just ended took nothing in, so the next can have all of it, wherever that is.
	if err = s.call(ctx, name, publish); turnedAway {
		err = s.call(ctx, name, publish)
	}
	return results, err
}

// Receive is one run of a consume worker. A positive most narrows the spec's limit, and a wait that is not
// negative its timeout. A subscription that has gone fails the worker, as it would at its start.
func (s *Supervisor) Receive(ctx context.Context, name Name, most int, wait time.Duration) (received pipe.Received, err error) {
	err = s.onConsumer(ctx, name, func(r *run, consumer *pipe.Consumer) (err error) {
		started, _, _ := r.state()
		caller := auth.From(ctx)
		watched, stop := s.config.Auth.Watch(ctx, caller, func() error { return s.mayRun(caller, started.spec) })
		defer stop()
		if received, err = consumer.Receive(watched, most, wait); err != nil && watched.Err() != nil {
			return context.Cause(watched)
		}
		if refusal, ok := errors.AsType[*pulsar.Error](err); ok && refusal.Kind == pulsar.NotFound {
			r.fail(err)
			return checkRuns(r.snapshot())
		}
		return err
	})
	return received, err
}

// Commit acknowledges messages of a receive.
func (s *Supervisor) Commit(ctx context.Context, name Name, selection pipe.Selection) error {
	return s.onConsumer(ctx, name, func(_ *run, consumer *pipe.Consumer) error { return consumer.Commit(ctx, selection) })
}

// Rollback gives messages of a receive back.
func (s *Supervisor) Rollback(ctx context.Context, name Name, selection pipe.Selection) error {
	return s.onConsumer(ctx, name, func(_ *run, consumer *pipe.Consumer) error { return consumer.Rollback(ctx, selection) })
}

// Extend moves the deadline of messages of a receive. A period of zero is the message deadline.
func (s *Supervisor) Extend(ctx context.Context, name Name, selection pipe.Selection, period time.Duration) error {
	return s.onConsumer(ctx, name, func(_ *run, consumer *pipe.Consumer) error { return consumer.Extend(ctx, selection, period) })
}

func (s *Supervisor) onConsumer(ctx context.Context, name Name, act func(*run, *pipe.Consumer) error) error {
	return s.call(ctx, name, func(r *run, started engine) error {
		if started.consumer == nil {
			return errNotConsumer
		}
		return act(r, started.consumer)
	})
}

// call acts on a worker that has started, for a caller who could do its work, or says why not.
func (s *Supervisor) call(ctx context.Context, name Name, act func(*run, engine) error) error {
	r, err := s.running(ctx, name)
	if err != nil {
		return err
	}
	if err := r.awaitStart(ctx); err != nil {
		return err
	}
	switch started, startErr, fatal := r.state(); {
	case fatal != nil:
		return checkRuns(r.snapshot())
	case startErr != nil:
		return pulsar.Refuse(pulsar.Unavailable, "The worker cannot start yet, and keeps trying: %v", startErr)
	case started == engine{}:
		return errStarting
	default:
		if err := s.mayRun(auth.From(ctx), started.spec); err != nil {
			return err
		}
		return r.guard(func() error { return act(r, started) })
	}
}

// running gives the worker's run. It waits out a command in progress, so a call need not fail for a restart.
func (s *Supervisor) running(ctx context.Context, name Name) (*run, error) {
	if r := s.current(name); r != nil {
		return r, nil
	}
	// A worker that has failed may take a while to close, and its callers need not wait for that.
	if row := s.liveRow(name); row != nil && row.Failed {
		return nil, checkRuns(row)
	}
	if elsewhere := s.owners.Recall(name); elsewhere != nil {
		return nil, elsewhere
	}
	unlock, err := s.changing.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.adopt(ctx, name)
}

// clientNamed is how a worker shows in a topic's statistics.
func (s *Supervisor) clientNamed(name Name) pulsar.Client {
	who := pulsar.Client{Name: name.Name, Tenant: name.Tenant, Version: "pulsub-worker"}
	if own, err := url.Parse(s.config.Replica.URL()); err == nil {
		who.Address = "/" + own.Hostname()
	}
	return who
}
