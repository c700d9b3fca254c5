package audit

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Watch gives a topic's backend which, before it passes on that a resource was not found, has that recorded.
// Before it publishes to a topic that is recorded as missing, it has retain set that topic's retention.
func (a Auditor) Watch(reached backend.Backend, topicID int64, retain func(ctx context.Context, topic string) error) backend.Backend {
	return &watched{Backend: reached, auditor: a, topicID: topicID, retain: retain}
}

type watched struct {
	backend.Backend
	auditor Auditor
	topicID int64
	retain  func(context.Context, string) error
	// retained has the latest retainOutcome of each topic that has been missing.
	retained sync.Map
}

// retainEvery keeps a publisher that retries from using up the admin quota.
const retainEvery = time.Second

type retainOutcome struct {
	at  time.Time
	err error
}

// retainIfMissing keeps publishes from being acknowledged and lost: a topic that was made again by hand has no
// subscriptions, and by default no retention.
func (w *watched) retainIfMissing(ctx context.Context, resource string) error {
	if topic := w.auditor.Catalog.TopicByID(w.topicID); topic == nil || !topic.IsMissing(resource) {
		return nil
	}
	stored, _ := w.retained.Load(resource)
	last, _ := stored.(retainOutcome)
	if time.Since(last.at) > retainEvery {
		last = retainOutcome{err: w.retain(ctx, resource), at: time.Now()}
		w.retained.Store(resource, last)
	}
	return last.err
}

func (w *watched) note(ctx context.Context, resource string, err error) error {
	if !errors.Is(err, backend.ErrNotFound) {
		return err
	}
	if topic := w.auditor.Catalog.TopicByID(w.topicID); topic != nil {
		whole, _ := backend.WholeOf(resource)
		isPart := func(id string) bool { return id == whole || strings.HasPrefix(id, whole+"/") }
		if err := w.auditor.Suspect(ctx, topic, isPart); err != nil {
			w.auditor.Logger.Debug("recording a missing resource failed; its next use tries again", "topic", topic.Name.String(), "error", err)
		}
	}
	return err
}

func (w *watched) Publish(ctx context.Context, topic string, entries []pulsar.Entry) error {
	if err := w.retainIfMissing(ctx, topic); err != nil {
		return err
	}
	return w.note(ctx, topic, w.Backend.Publish(ctx, topic, entries))
}

func (w *watched) Open(ctx context.Context, topic, subscription string, window backend.Window) (backend.Stream, error) {
	stream, err := w.Backend.Open(ctx, topic, subscription, window)
	return w.watchStream(ctx, subscription, stream, err)
}

func (w *watched) watchStream(ctx context.Context, subscription string, stream backend.Stream, err error) (backend.Stream, error) {
	if err != nil {
		return nil, w.note(ctx, subscription, err)
	}
	return streamFunc(func() ([]backend.Delivery, error) {
		deliveries, err := stream.Receive()
		return deliveries, w.note(ctx, subscription, err)
	}), nil
}

func (w *watched) Offsets() backend.Offsets {
	if offsets := w.Backend.Offsets(); offsets != nil {
		return watchedOffsets{offsets, w}
	}
	return nil
}

type watchedOffsets struct {
	backend.Offsets
	watched *watched
}

func (w watchedOffsets) Append(ctx context.Context, topic string, entries []pulsar.Entry) ([]int64, error) {
	offsets, err := w.Offsets.Append(ctx, topic, entries)
	return offsets, w.watched.note(ctx, topic, err)
}

func (w watchedOffsets) OpenAt(ctx context.Context, topic, subscription string, offset int64, window backend.Window) (backend.Stream, error) {
	stream, err := w.Offsets.OpenAt(ctx, topic, subscription, offset, window)
	return w.watched.watchStream(ctx, subscription, stream, err)
}

func (w watchedOffsets) Head(ctx context.Context, topic, subscription string) (int64, error) {
	head, err := w.Offsets.Head(ctx, topic, subscription)
	return head, w.watched.note(ctx, subscription, err)
}

type streamFunc func() ([]backend.Delivery, error)

func (f streamFunc) Receive() ([]backend.Delivery, error) { return f() }
