package pulsubtest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

// Namespace is the path of public/default's topics.
const Namespace = "/admin/v2/persistent/public/default"

// Client calls a server as curl would.
type Client struct {
	t      testing.TB
	base   string
	http   *http.Client
	header http.Header
}

// NewClient calls the server at url.
func NewClient(t testing.TB, url string) Client {
	return NewClientOver(t, url, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}})
}

// NewClientOver is NewClient with an HTTP client of the test's.
func NewClientOver(t testing.TB, url string, web *http.Client) Client {
	c := Client{t: t, base: url, http: web}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

// CloseIdleConnections lets the server stop without waiting for a connection that was never used.
func (c Client) CloseIdleConnections() { c.http.CloseIdleConnections() }

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Reason is the reason in an error's body.
func (r Reply) Reason() string {
	var body struct{ Reason string }
	_ = json.Unmarshal([]byte(r.Body), &body) // Without one, the reason is empty.
	return body.Reason
}

// Try sends a request, and may be called from any goroutine. A body that is not a string is sent as JSON.
func (c Client) Try(ctx context.Context, method, path string, body any) (Reply, error) {
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return Reply{}, err
		}
		text = string(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(text))
	if err != nil {
		return Reply{}, err
	}
	maps.Copy(request.Header, c.header)
	response, err := c.http.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	received, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(received)}, err
}

// Do sends a request that must get a reply.
func (c Client) Do(method, path string, body any) Reply {
	c.t.Helper()
	reply, err := c.Try(c.t.Context(), method, path, body)
	require.NoError(c.t, err)
	return reply
}

// Expect sends a request that must get that status.
func (c Client) Expect(status int, method, path string, body any) Reply {
	c.t.Helper()
	reply := c.Do(method, path, body)
	require.Equal(c.t, status, reply.Status, "%s %s: %s", method, path, reply.Body)
	return reply
}

// JSON sends a request that must get a 200, and decodes the reply.
func (c Client) JSON(method, path string, body, into any) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.Expect(http.StatusOK, method, path, body).Body), into))
}

// CreateTopic makes a topic in public/default, a plain one for 0 partitions, and returns its path.
func (c Client) CreateTopic(name string, partitions int, subscriptions ...string) string {
	c.t.Helper()
	topic := Namespace + "/" + name
	if partitions == 0 {
		c.Expect(http.StatusNoContent, http.MethodPut, topic, nil)
	} else {
		c.Expect(http.StatusNoContent, http.MethodPut, topic+"/partitions", partitions)
	}
	for _, subscription := range subscriptions {
		c.Expect(http.StatusNoContent, http.MethodPut, topic+"/subscription/"+subscription, nil)
	}
	return topic
}

// Message is one to publish, or one that was received.
type Message struct {
	MessageID       string            `json:"messageId,omitempty"`
	Payload         string            `json:"payload"`
	Key             string            `json:"key,omitempty"`
	Properties      map[string]string `json:"properties,omitempty"`
	DeliverAfterMs  int               `json:"deliverAfterMs,omitempty"`
	RedeliveryCount int               `json:"redeliveryCount,omitempty"`
}

// Published is the reply of the REST producer.
type Published struct {
	Results []struct {
		MessageID string
		ErrorCode int
		ErrorMsg  string
	} `json:"messagePublishResults"`
}

// PublishMessages stores messages, all of which must succeed, and returns their ids.
func (c Client) PublishMessages(topic string, messages ...Message) (ids []string) {
	c.t.Helper()
	var reply Published
	c.JSON(http.MethodPost, topic+"/messages", map[string]any{"messages": messages}, &reply)
	require.Len(c.t, reply.Results, len(messages))
	for _, result := range reply.Results {
		require.Zero(c.t, result.ErrorCode, result.ErrorMsg)
		ids = append(ids, result.MessageID)
	}
	return ids
}

// Publish is PublishMessages for payloads alone.
func (c Client) Publish(topic string, payloads ...string) []string {
	c.t.Helper()
	messages := make([]Message, len(payloads))
	for i, payload := range payloads {
		messages[i].Payload = payload
	}
	return c.PublishMessages(topic, messages...)
}

// Batch is the reply of a receive.
type Batch struct {
	Receipt  string
	Messages []Message
}

// Payloads lists the messages' payloads.
func Payloads(messages []Message) []string {
	payloads := make([]string, len(messages))
	for i, message := range messages {
		payloads[i] = message.Payload
	}
	return payloads
}

// Receive asks a subscription's path for one batch.
func (c Client) Receive(subscription, query string) (batch Batch) {
	c.t.Helper()
	c.JSON(http.MethodPost, subscription+"/receive?"+query, nil, &batch)
	return batch
}

// Settle calls commit, rollback or extend, for the whole batch unless ids are given.
func (c Client) Settle(verb, subscription, receipt string, ids ...string) Reply {
	c.t.Helper()
	return c.Do(http.MethodPost, subscription+"/"+verb, map[string]any{"receipt": receipt, "messageIds": ids})
}

// Consume receives and commits exactly count messages.
func (c Client) Consume(subscription string, count int) (messages []Message) {
	c.t.Helper()
	for len(messages) < count {
		batch := c.Receive(subscription, fmt.Sprintf("max=%d&wait=%g", min(count-len(messages), 1000), Patience.Seconds()))
		require.NotEmpty(c.t, batch.Messages, "only %d of %d messages came", len(messages), count)
		reply := c.Settle("commit", subscription, batch.Receipt)
		require.Equal(c.t, http.StatusNoContent, reply.Status, reply.Body)
		messages = append(messages, batch.Messages...)
	}
	return messages
}

// Stats reads a plain topic's statistics, or the sum of a partitioned one's.
func (c Client) Stats(topic string) (figures stats.Topic) {
	c.t.Helper()
	var metadata stats.Metadata
	if c.JSON(http.MethodGet, topic+"/partitions", nil, &metadata); metadata.Partitions > 0 {
		c.JSON(http.MethodGet, topic+"/partitioned-stats?perPartition=false", nil, &figures)
	} else {
		c.JSON(http.MethodGet, topic+"/stats", nil, &figures)
	}
	return figures
}

// Eventually waits for what the server does by itself. It calls condition on the test's goroutine.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	// The pauses grow with the wait, so that a long one costs few requests.
	for began := time.Now(); !condition(); time.Sleep(10*time.Millisecond + min(time.Since(began)/10, 100*time.Millisecond)) {
		require.Less(t, time.Since(began), Patience, "timed out waiting until %s", what)
	}
}
