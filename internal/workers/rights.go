package workers

import (
	"context"
	"fmt"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
	"github.com/pulsub/pulsub/store"
)

// These are reached with the server's own credentials, which belong to no tenant.
var errServersOwn = pulsar.Refuse(pulsar.Unauthorized, "%v: only a superuser may use Google's own names, connections and webhooks in a worker", pulsar.ErrNotSuperuser)

// mayRun refuses a spec that reads or writes where a caller may not.
func (s *Supervisor) mayRun(caller auth.Caller, wanted *spec.Spec) error {
	if caller.Superuser {
		return nil
	}
	if wanted.Connection != "" || wanted.Project != "" || wanted.Webhook != "" {
		return errServersOwn
	}
	written := []string{wanted.ErrorTopic, wanted.TargetTopic, wanted.DeadLetterTopic}
	if wanted.Kind == spec.Publish {
		written = append(written, wanted.Topic)
	} else if err := s.mayUse(caller, wanted.Topic, "CONSUME", auth.Consume(wanted.Subscription)); err != nil {
		return err
	}
	for _, name := range written {
		if name == "" {
			continue
		}
		if err := s.mayUse(caller, name, "PRODUCE", auth.Produce); err != nil {
			return err
		}
	}
	return nil
}

// mayAuthor is mayRun, and what the worker may create.
func (s *Supervisor) mayAuthor(caller auth.Caller, name Name, wanted *spec.Spec) error {
	if !s.config.Auth.Administers(caller, name.Tenant) {
		return pulsar.ErrNotTenantAdmin
	}
	err := s.mayRun(caller, wanted)
	if err == nil && wanted.SubscriptionToCreate != "" {
		err = s.mayUse(caller, wanted.Topic, "SUBSCRIBE", auth.Consume(wanted.SubscriptionToCreate))
	}
	return err
}

func (s *Supervisor) mayUse(caller auth.Caller, name, operation string, access auth.Access) error {
	if caller.Superuser {
		return nil
	}
	if !spec.IsPulsar(name) {
		return errServersOwn
	}
	topic, err := pulsar.ParseTopic(name)
	if err == nil && !s.config.Auth.OnTopic(caller, topic, access) {
		err = pulsar.TopicOperationDenied(pulsar.Unauthorized, operation, topic)
	}
	return err
}

// authorOf gives the rights that a worker has. One that was put without authentication has those of its tenant's admins.
func (s *Supervisor) authorOf(row *store.Worker) auth.Caller {
	author := s.config.Auth.As(row.Author)
	if row.Author == "" {
		author.AdminOf = row.Tenant
	}
	return author
}

// watchAuthor fails the run if its author lacks the rights for it, now or before stop.
func (r *run) watchAuthor(wanted *spec.Spec) (stop func(), err error) {
	s, author := r.supervisor, r.supervisor.authorOf(&r.row)
	check := func() error {
		err := s.mayAuthor(author, r.row.WorkerName, wanted)
		if err != nil {
			err = fmt.Errorf("%s, so put it again in a role that may run it: %w", describeAuthor(author), err)
		}
		return err
	}
	if !author.Superuser {
		if err := s.config.Catalog.Sync(r.ctx); err != nil {
			return nil, err
		}
	}
	if err := check(); err != nil {
		return nil, err
	}
	_, stop = s.config.Auth.Watch(r.ctx, author, func() error {
		err := check()
		if err != nil {
			r.fail(err)
		}
		return err
	})
	return stop, nil
}

func describeAuthor(author auth.Caller) string {
	if author.Role == "" {
		return "the worker was put without authentication, and has only the rights of its tenant's admins"
	}
	return fmt.Sprintf("the worker has only the rights of the role %s, which put it", author.Role)
}

// mayOverride holds each topic that a message names against both the caller and the author. A refusal is of the whole
// request: as one message's failure it would let a caller fail the worker.
func (r *run) mayOverride(ctx context.Context, inputs []pipe.Input) error {
	s, caller, author := r.supervisor, auth.From(ctx), r.supervisor.authorOf(&r.row)
	if caller.Superuser && author.Superuser {
		return nil
	}
	checked := map[string]bool{"": true}
	for i := range inputs {
		name := inputs[i].Properties[pipe.TopicProperty]
		if checked[name] {
			continue
		}
		// The guard has not looked at the catalog for a superuser.
		if caller.Superuser && len(checked) == 1 {
			if err := s.config.Catalog.Sync(ctx); err != nil {
				return err
			}
		}
		checked[name] = true
		if err := s.mayUse(caller, name, "PRODUCE", auth.Produce); err != nil {
			return fmt.Errorf("%w (message %d; none was published)", err, i+1)
		}
		if err := s.mayUse(author, name, "PRODUCE", auth.Produce); err != nil {
			return fmt.Errorf("%w (message %d; none was published): %s", err, i+1, describeAuthor(author))
		}
	}
	return nil
}

// Admit comes before a call that moves messages. It lets in the tenant's admins, and the roles that could do the
// worker's work themselves. Others do not learn whether it exists.
func (s *Supervisor) Admit(ctx context.Context, name Name) error {
	caller := auth.From(ctx)
	if s.config.Auth.Administers(caller, name.Tenant) {
		return nil
	}
	wanted, err := s.specOf(ctx, name)
	if err == nil && (wanted == nil || wanted.Topic == "" || s.mayRun(caller, wanted) != nil) {
		err = pulsar.ErrNotTenantAdmin
	}
	return err
}

// specOf is nil if there is no such worker.
func (s *Supervisor) specOf(ctx context.Context, name Name) (*spec.Spec, error) {
	if r := s.current(name); r != nil {
		if started, _, _ := r.state(); started.spec != nil {
			return started.spec, nil
		}
	}
	replica, err := s.config.Replica.ID()
	if err != nil {
		return nil, err
	}
	row, err := s.config.Store.WorkerGet(ctx, name, replica)
	if err != nil || row == nil {
		return nil, err
	}
	return spec.Parse(row.Spec)
}
