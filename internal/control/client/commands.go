package client

import (
	"context"
	"net/http"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// ClearBacklog skips all of a subscription's messages.
func (c *Client) ClearBacklog(ctx context.Context, topic pulsar.Topic, subscription string) error {
	return c.Call(ctx, http.MethodPost, SubscriptionPath(topic, subscription)+"/skip_all", nil, nil)
}

// DeleteSubscription removes a subscription that has no consumer.
func (c *Client) DeleteSubscription(ctx context.Context, topic pulsar.Topic, subscription string) error {
	return c.Call(ctx, http.MethodDelete, SubscriptionPath(topic, subscription), nil, nil)
}

// Unload has a topic's owner give it up.
func (c *Client) Unload(ctx context.Context, topic pulsar.Topic) error {
	return c.Call(ctx, http.MethodPut, TopicPath(topic)+"/unload", nil, nil)
}

// ForceDeleteTopic removes a topic, whoever is connected.
func (c *Client) ForceDeleteTopic(ctx context.Context, topic pulsar.Topic, partitioned bool) error {
	path := TopicPath(topic)
	if partitioned {
		path += "/partitions"
	}
	return c.Call(ctx, http.MethodDelete, path+"?force=true", nil, nil)
}
