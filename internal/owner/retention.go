package owner

import (
	"context"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/store"
)

const (
	day = 24 * time.Hour
	// warnAge leaves an operator a week before Google drops a backlog.
	warnAge = 24 * day
	// retentionHeadroom is how long pulsub may be down before a backlog falls out of the topic's retention.
	retentionHeadroom = 3 * day
	firstHousekeeping = 30 * time.Second
)

func (o *Owner) housekeepingInterval() time.Duration { return min(o.Retention/8, time.Hour) }

func (o *Owner) housekeep(ctx context.Context) {
	for wait := firstHousekeeping; sleep(ctx, wait); wait = o.housekeepingInterval() {
		if err := o.ApplyRetention(ctx, time.Now()); err != nil && ctx.Err() == nil {
			o.Logger.Warn("applying retention failed; it is tried again later", "error", err)
		}
	}
}

// ApplyRetention visits the topics that hold old messages, unless another replica owns them. It expires
// what Google is about to drop, has Google keep what a backlog needs, and trims the ledger.
func (o *Owner) ApplyRetention(ctx context.Context, now time.Time) error {
	ids, err := o.Store.TopicsHoldingSince(ctx, now.Add(-o.Retention/2))
	if err != nil {
		return err
	}
	if err := o.Catalog.Sync(ctx); err != nil {
		return err
	}
	var errs []error
	for _, id := range ids {
		meta := o.Catalog.TopicByID(id)
		if meta == nil {
			continue
		}
		topic, err := o.Load(ctx, meta)
		if err == nil {
			err = topic.applyRetention(ctx, now)
		}
		if _, elsewhere := errors.AsType[*ElsewhereError](err); !elsewhere {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (t *Topic) applyRetention(ctx context.Context, now time.Time) error {
	v := t.view.Load()
	var errs []error
	for _, p := range v.partitions {
		errs = append(errs, t.retain(ctx, now, v, p))
	}
	return errors.Join(errs...)
}

func (t *Topic) retain(ctx context.Context, now time.Time, v *view, p *partition) error {
	needed, err := t.expire(ctx, now, v, p)
	if err != nil {
		return err
	}
	_, oldest, err := p.log.At(ctx, needed.Offset)
	if err != nil {
		return err
	}
	period := t.owner.Retention
	if age := now.Sub(oldest); !oldest.IsZero() && age > period/2 {
		// Whole days, so that a standing backlog costs one admin call a day.
		period = min(max(period, age.Truncate(day)+day+retentionHeadroom), backend.MaxRetention)
		if age > warnAge {
			t.env.Logger.Warn("a backlog is close to Google's limit of 31 days, when it is dropped", "partition", p.meta.Index, "ageDays", int(age/day))
		}
	}
	if err := p.log.Retain(ctx, now, period); err != nil {
		return err
	}
	start, err := p.log.FirstSince(ctx, now.Add(-t.owner.Retention))
	if err != nil {
		return err
	}
	if needed.Offset < start.Offset {
		start = needed
	}
	return p.log.Trim(ctx, start)
}

// expire gives up what Google drops before the next visit, and returns the first point that a subscription still needs.
func (t *Topic) expire(ctx context.Context, now time.Time, v *view, p *partition) (store.Point, error) {
	kept, err := p.log.FirstSince(ctx, now.Add(t.owner.housekeepingInterval()-backend.MaxRetention))
	if err != nil {
		return store.Point{}, err
	}
	needed := p.log.End()
	for _, stored := range p.meta.Subscriptions {
		s := v.subscriptions[stored.Name]
		expired, err := s.Expire(ctx, p.meta.Index, kept.Offset)
		if err != nil {
			return store.Point{}, err
		}
		if expired > 0 {
			t.env.Logger.Warn("unacknowledged messages reached Google's limit of 31 days, and have expired",
				"subscription", stored.Name, "partition", p.meta.Index, "messages", expired)
		}
		if mark, ok := s.Mark(p.meta.Index); ok && mark.Offset < needed.Offset {
			needed = mark
		}
	}
	return needed, nil
}
