package pubsub

import (
	"context"
	"path"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
)

// InspectSubscription implements backend.Inspector.
func (b *Backend) InspectSubscription(ctx context.Context, topic, subscription string) error {
	b.recreating.RLock()
	defer b.recreating.RUnlock()
	var found *pubsubpb.Subscription
	err := call(ctx, b.admin, &b.subscriptions, subscription, func(ctx context.Context, client subscriptionClient) (err error) {
		found, err = client.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: b.SubscriptionPath(subscription)})
		return err
	})
	switch reads := path.Base(found.GetTopic()); {
	case err != nil:
	case found.GetDetached():
		err = backend.ErrDetached
	case reads == deletedTopic:
		err = backend.ErrOrphaned
	case reads != topic || !found.GetEnableMessageOrdering() || found.GetFilter() != "" || found.GetExpirationPolicy().GetTtl() != nil:
		err = backend.ErrAltered
	}
	return remote.Describe("look up subscription", subscription, err)
}
