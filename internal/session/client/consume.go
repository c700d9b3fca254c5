package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

type incoming struct {
	MessageID     string
	Payload       string
	PayloadBase64 []byte
	pulsar.KeyAndAttributes
	Properties      map[string]string
	PublishTime     time.Time
	EventTime       string
	ProducerName    string
	SequenceID      *int64
	RedeliveryCount int
}

func seconds(duration time.Duration) string {
	return strconv.FormatFloat(max(duration, 0).Seconds(), 'f', 3, 64)
}

// Receive is Owner.Receive over HTTP.
func (c *Client) Receive(ctx context.Context, topic pulsar.Topic, subscription string, request pulsar.ReceiveRequest) (pulsar.Received, error) {
	query := url.Values{
		"max": {strconv.Itoa(request.Max)}, "wait": {seconds(request.Wait)}, "deadline": {seconds(request.Deadline)}, "consumerName": {request.Client.Name},
	}
	var reply struct {
		Receipt  string
		Messages []incoming
	}
	path := SubscriptionPath(topic, subscription) + "/receive?" + query.Encode()
	if err := c.call(ctx, call{method: http.MethodPost, path: path, reply: &reply, as: request.Client, wait: request.Wait}); err != nil {
		return pulsar.Received{}, err
	}
	batch := pulsar.Received{Receipt: reply.Receipt, Deliveries: make([]pulsar.Delivery, len(reply.Messages))}
	for i, m := range reply.Messages {
		id, err := pulsar.ParseMessageID(m.MessageID)
		if err != nil {
			return pulsar.Received{}, err
		}
		entry := m.entry(id.Position)
		if entry.EventTime, err = pulsar.ParseEventTime(m.EventTime); err != nil {
			return pulsar.Received{}, err
		}
		if err := m.Fill(&entry.Message); err != nil {
			return pulsar.Received{}, err
		}
		batch.Deliveries[i] = pulsar.Delivery{Entry: entry, Partition: id.Partition, Redeliveries: m.RedeliveryCount}
	}
	return batch, nil
}

func (m incoming) entry(position pulsar.Position) *pulsar.Entry {
	e := &pulsar.Entry{Position: position, PublishTime: m.PublishTime, Message: pulsar.Message{
		Payload: m.PayloadBase64, Properties: m.Properties, Producer: m.ProducerName, SequenceID: m.SequenceID,
	}}
	if e.Payload == nil {
		e.Payload = []byte(m.Payload)
	}
	return e
}

// Commit is Owner.Commit over HTTP.
func (c *Client) Commit(ctx context.Context, topic pulsar.Topic, subscription string, claim pulsar.Selection) error {
	return c.settle(ctx, SubscriptionPath(topic, subscription)+"/commit", claim)
}

// Rollback is Owner.Rollback over HTTP.
func (c *Client) Rollback(ctx context.Context, topic pulsar.Topic, subscription string, claim pulsar.Selection) error {
	return c.settle(ctx, SubscriptionPath(topic, subscription)+"/rollback", claim)
}

// Extend is Owner.Extend over HTTP.
func (c *Client) Extend(ctx context.Context, topic pulsar.Topic, subscription string, claim pulsar.Selection, period time.Duration) error {
	path := SubscriptionPath(topic, subscription) + "/extend"
	if period > 0 {
		path += "?deadline=" + seconds(period)
	}
	return c.settle(ctx, path, claim)
}

func (c *Client) settle(ctx context.Context, path string, claim pulsar.Selection) error {
	body := map[string]any{"receipt": claim.Receipt}
	if claim.IDs != nil {
		ids := make([]string, len(claim.IDs))
		for i, id := range claim.IDs {
			ids[i] = id.String()
		}
		body["messageIds"] = ids
	}
	return c.Call(ctx, http.MethodPost, path, body, nil)
}
