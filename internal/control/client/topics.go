package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// Exists is nil, or the refusal that says what is missing. An empty subscription asks for the topic alone.
func (c *Client) Exists(ctx context.Context, topic pulsar.Topic, subscription string) error {
	// A role that may only produce can read the metadata, and not the subscriptions.
	if subscription == "" {
		return c.Call(ctx, http.MethodGet, TopicPath(topic)+"/partitions", nil, nil)
	}
	var names []string
	if err := c.Call(ctx, http.MethodGet, TopicPath(topic)+"/subscriptions", nil, &names); err != nil {
		return err
	}
	if !slices.Contains(names, subscription) {
		return pulsar.SubscriptionNotFound(subscription, topic)
	}
	return nil
}

// AutoCreateTopic makes a name exist for a producer, as its namespace's policy says.
func (c *Client) AutoCreateTopic(ctx context.Context, topic pulsar.Topic) error {
	return c.Call(ctx, http.MethodPost, "/pulsub/v1/autoTopicCreation?topic="+url.QueryEscape(topic.String()), nil, nil)
}

// EnsureSubscription creates a subscription, and if need be its topic, unless it exists.
func (c *Client) EnsureSubscription(ctx context.Context, topic pulsar.Topic, wanted pulsar.NewSubscription) error {
	path := SubscriptionPath(topic, wanted.Name)
	if wanted.NonDurable {
		path += "?durable=false"
	}
	position := map[string]any{"ledgerId": wanted.From.Ledger, "entryId": wanted.From.Entry, "properties": wanted.Properties}
	return pulsar.Unless(pulsar.ErrSubscriptionExists, c.Call(ctx, http.MethodPut, path, position, nil))
}

// Attend connects a client, calls admitted, and stays for a while: until ctx ends, the topic moves, or the server's limit is up.
func (c *Client) Attend(ctx context.Context, topic pulsar.Topic, subscription string, who pulsar.Client, admitted func()) error {
	query := url.Values{"topic": {topic.String()}, "subscription": {subscription}, "name": {who.Name}}
	return c.call(ctx, call{method: http.MethodPost, path: "/pulsub/v1/presence?" + query.Encode(), as: who, wait: pulsar.MaxDeadline, accepted: admitted})
}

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
