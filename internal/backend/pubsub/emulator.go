package pubsub

import (
	"context"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
)

// Google's emulator refuses two things that Google allows. The ways round them are never taken on Google.

// emulatorRetention is the most that the emulator allows a subscription.
const emulatorRetention = 7 * 24 * time.Hour

var errRecreated = fmt.Errorf("%w: a seek ended the stream", backend.ErrUnavailable)

func (b *Backend) isEmulatorRetentionLimit(err error) bool {
	return !b.isGoogle && remote.HasCode(err, codes.InvalidArgument) && strings.Contains(strings.ToLower(err.Error()), "retention")
}

func (b *Backend) createWithEmulatorRetention(ctx context.Context, subscription string, settings *pubsubpb.Subscription) error {
	b.retentionWarning.Do(func() {
		b.log.Warn("this Pub/Sub endpoint refuses 31 days of retention, as Google's emulator does: subscriptions get 7 days")
	})
	settings.MessageRetentionDuration = durationpb.New(emulatorRetention)
	return b.createSubscription(ctx, subscription, settings)
}

// seekOnEmulator replaces an ordered subscription by an unordered one, which the emulator can seek.
// The backlog is lost with the old one, and the seek brings it back from the topic.
func (b *Backend) seekOnEmulator(ctx context.Context, subscription string, to time.Time) error {
	b.seekWarning.Do(func() {
		b.log.Warn("this Pub/Sub endpoint cannot seek an ordered subscription, like Google's emulator: a seek recreates it unordered")
	})
	b.recreating.Lock()
	defer b.recreating.Unlock()

	// A stream left open would find the subscription gone, or read the new one before the seek.
	b.endStreams(errRecreated, func(s *stream) bool { return s.subscription == subscription })
	// A caller that gives up halfway must not leave the subscription deleted.
	if err := b.recreateUnordered(context.WithoutCancel(ctx), subscription); err != nil {
		return err
	}
	return b.seekTo(ctx, subscription, to)
}

func (b *Backend) recreateUnordered(ctx context.Context, subscription string) error {
	settings, err := b.getSubscription(ctx, subscription)
	if err != nil || !settings.GetEnableMessageOrdering() {
		return err
	}
	if err := b.DeleteSubscription(ctx, subscription); err != nil {
		return err
	}
	settings.EnableMessageOrdering = false
	return b.createSubscription(ctx, subscription, settings)
}
