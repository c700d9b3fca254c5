package pubsub

import (
	"context"
	"fmt"
	"io"
	"path"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/iterator"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/translate"
)

const (
	listPageSize = 1000
	// deletedTopic is what Google calls the topic of a subscription that has outlived it.
	deletedTopic = "_deleted-topic_"
)

// List implements backend.Backend.
func (b *Backend) List(ctx context.Context) (map[string]bool, error) {
	found := map[string]bool{}
	note := func(name string) {
		if id := path.Base(name); translate.IsOwnedID(id) {
			found[id] = true
		}
	}
	err := eachListed(ctx, b.admin, &b.topics, listPageSize, func(ctx context.Context, client topicClient) iterator.Pageable {
		return client.ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: b.project})
	}, func(topic *pubsubpb.Topic) { note(topic.GetName()) })
	if err != nil {
		return nil, describe("list the topics of", b.project, err)
	}
	err = eachListed(ctx, b.admin, &b.subscriptions, listPageSize, func(ctx context.Context, client subscriptionClient) iterator.Pageable {
		return client.ListSubscriptions(ctx, &pubsubpb.ListSubscriptionsRequest{Project: b.project})
	}, func(subscription *pubsubpb.Subscription) {
		if isAttached(subscription) {
			note(subscription.GetName())
		}
	})
	return found, describe("list the subscriptions of", b.project, err)
}

func isAttached(subscription *pubsubpb.Subscription) bool {
	return !subscription.GetDetached() && path.Base(subscription.GetTopic()) != deletedTopic
}

// eachListed paces and retries each page by itself.
func eachListed[C io.Closer, T any](ctx context.Context, p policy, clients *pool[C], pageSize int,
	list func(context.Context, C) iterator.Pageable, visit func(T),
) error {
	for token, more := "", true; more; more = token != "" {
		var page []T
		err := p.run(ctx, func(ctx context.Context) error {
			return clients.use(func(client C) error {
				page = nil
				next, err := iterator.NewPager(list(ctx, client), pageSize, token).NextPage(&page)
				if err == nil {
					token = next
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		for _, item := range page {
			visit(item)
		}
	}
	return nil
}

// CheckTopic implements backend.Backend.
func (b *Backend) CheckTopic(ctx context.Context, topic string) error {
	err := call(ctx, b.admin, &b.topics, topic, func(ctx context.Context, client topicClient) error {
		_, err := client.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: b.TopicPath(topic)})
		return err
	})
	return describe("look up topic", topic, err)
}

// CheckSubscription implements backend.Backend.
func (b *Backend) CheckSubscription(ctx context.Context, subscription string) error {
	b.recreating.RLock()
	defer b.recreating.RUnlock()
	var found *pubsubpb.Subscription
	err := call(ctx, b.admin, &b.subscriptions, subscription, func(ctx context.Context, client subscriptionClient) (err error) {
		found, err = client.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: b.SubscriptionPath(subscription)})
		return err
	})
	if err == nil && !isAttached(found) {
		err = fmt.Errorf("%w: it has lost its topic", backend.ErrNotFound)
	}
	return describe("look up subscription", subscription, err)
}
