package handlers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
)

const (
	workersPath = "/pulsub/v1/workers/public"
	workerPath  = workersPath + "/w"
)

// settings are a spec, or a message to feed.
type settings map[string]any

// workerRig is a server with the worker public/w, and topics that are all Pulsar's or all Google's.
// The topic X has the subscription X-sub.
type workerRig struct {
	*pulsubtest.Server
	t          *testing.T
	isGoogle   bool
	publisher  pubsubpb.PublisherClient
	subscriber pubsubpb.SubscriberClient
}

func newWorkerRig(t *testing.T, isGoogle bool, change ...func(*server.Options)) *workerRig {
	t.Helper()
	t.Parallel()
	w := &workerRig{Server: pulsubtest.Start(t, change...), t: t, isGoogle: isGoogle}
	w.publisher, w.subscriber = behindPulsub(t, w.Server)
	return w
}

func onBothKindsOfTopic(t *testing.T, test func(*testing.T, *workerRig)) {
	t.Helper()
	t.Parallel()
	t.Run("Pulsar", func(t *testing.T) { test(t, newWorkerRig(t, false)) })
	t.Run("Google", func(t *testing.T) { test(t, newWorkerRig(t, true)) })
}

// at is the rig as seen through another replica.
func (w *workerRig) at(replica *pulsubtest.Server) *workerRig {
	other := *w
	other.Server = replica
	return &other
}

// name is what a spec calls a topic.
func (w *workerRig) name(topic string) string {
	if w.isGoogle {
		return topic
	}
	return "persistent://public/default/" + topic
}

func googleTopic(id string) string        { return "projects/local/topics/" + id }
func googleSubscription(id string) string { return "projects/local/subscriptions/" + id }

// create makes a topic with its subscription and a backlog, and returns its name.
func (w *workerRig) create(topic string, backlog ...string) string {
	w.t.Helper()
	if w.isGoogle {
		_, err := w.publisher.CreateTopic(w.t.Context(), &pubsubpb.Topic{Name: googleTopic(topic)})
		require.NoError(w.t, err)
		_, err = w.subscriber.CreateSubscription(w.t.Context(), &pubsubpb.Subscription{
			Name: googleSubscription(topic + "-sub"), Topic: googleTopic(topic), AckDeadlineSeconds: 600,
		})
		require.NoError(w.t, err)
	} else {
		w.CreateTopic(topic, 0, topic+"-sub")
	}
	if len(backlog) > 0 {
		w.send(topic, backlog...)
	}
	return w.name(topic)
}

func (w *workerRig) exists(topic string) bool {
	if w.isGoogle {
		return slices.Contains(w.PubSub.TopicNames(), googleTopic(topic))
	}
	return w.Do(http.MethodGet, pulsubtest.Namespace+"/"+topic+"/stats", nil).Status == http.StatusOK
}

// send publishes without a worker.
func (w *workerRig) send(topic string, payloads ...string) {
	w.t.Helper()
	if !w.isGoogle {
		w.Publish(pulsubtest.Namespace+"/"+topic, payloads...)
		return
	}
	request := &pubsubpb.PublishRequest{Topic: googleTopic(topic)}
	for _, payload := range payloads {
		request.Messages = append(request.Messages, &pubsubpb.PubsubMessage{Data: []byte(payload)})
	}
	_, err := w.publisher.Publish(w.t.Context(), request)
	require.NoError(w.t, err)
}

// read consumes count messages without a worker.
func (w *workerRig) read(topic string, count int) (messages []pulsubtest.Message) {
	w.t.Helper()
	if !w.isGoogle {
		return w.Consume(pulsubtest.Namespace+"/"+topic+"/subscription/"+topic+"-sub", count)
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), pulsubtest.Patience)
	defer cancel()
	subscription := googleSubscription(topic + "-sub")
	for len(messages) < count {
		reply, err := w.subscriber.Pull(ctx, &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1})
		require.NoError(w.t, err)
		for _, got := range reply.GetReceivedMessages() {
			m := got.GetMessage()
			messages = append(messages, pulsubtest.Message{
				MessageID: m.GetMessageId(), Payload: string(m.GetData()), Key: m.GetOrderingKey(), Properties: m.GetAttributes(),
			})
			_, err = w.subscriber.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: []string{got.GetAckId()}})
			require.NoError(w.t, err)
		}
	}
	return messages
}

func (w *workerRig) readPayloads(topic string, count int) []string {
	w.t.Helper()
	return pulsubtest.Payloads(w.read(topic, count))
}

func (w *workerRig) put(spec, more settings) {
	w.t.Helper()
	maps.Copy(spec, more)
	w.Expect(http.StatusNoContent, http.MethodPut, workerPath, spec)
}

// putPublisher and putConsumer put the worker on the topic orders.
func (w *workerRig) putPublisher(more settings) {
	w.t.Helper()
	w.put(settings{"kind": "publish", "topic": w.name("orders")}, more)
}

func (w *workerRig) putConsumer(more settings) {
	w.t.Helper()
	w.put(settings{"kind": "consume", "topic": w.name("orders"), "subscription": "orders-sub"}, more)
}

func (w *workerRig) command(verb string) {
	w.t.Helper()
	w.Expect(http.StatusNoContent, http.MethodPost, workerPath+"/"+verb, nil)
}

func (w *workerRig) get() (worker workers.Worker) {
	w.t.Helper()
	w.JSON(http.MethodGet, workerPath, nil, &worker)
	return worker
}

func (w *workerRig) status() workers.Status {
	w.t.Helper()
	return w.get().Status
}

func (w *workerRig) awaitStatus(what string, condition func(workers.Status) bool) {
	w.t.Helper()
	pulsubtest.Eventually(w.t, what, func() bool { return condition(w.status()) })
}

// requireFailed checks the status, and that a call says the same.
func (w *workerRig) requireFailed(cause string) {
	w.t.Helper()
	status := w.status()
	require.Equal(w.t, workers.Failed, status.State)
	require.Contains(w.t, status.LastError, cause)
	require.Contains(w.t, w.Expect(http.StatusConflict, http.MethodPost, workerPath+"/messages", publishBody("late")).Reason(), cause)
}

type fedResult struct {
	Attributes struct {
		ID       string          `json:"msg.MessageID"`
		KeyError bool            `json:"msg.KeyError"`
		Original json.RawMessage `json:"originalMessage"`
	}
	Body string
}

func (w *workerRig) resultsOf(reply pulsubtest.Reply) []fedResult {
	w.t.Helper()
	require.Equal(w.t, http.StatusOK, reply.Status, reply.Body)
	var body struct{ Results []fedResult }
	require.NoError(w.t, json.Unmarshal([]byte(reply.Body), &body))
	return body.Results
}

func (w *workerRig) feed(messages ...settings) []fedResult {
	w.t.Helper()
	return w.resultsOf(w.Do(http.MethodPost, workerPath+"/messages", settings{"messages": messages}))
}

// startFeed feeds payloads in the background. wait requires them all to succeed, and gives their ids.
func (w *workerRig) startFeed(payloads ...string) (wait func() []string) {
	reply := w.Go(http.MethodPost, workerPath+"/messages", publishBody(payloads...))
	return func() (ids []string) {
		w.t.Helper()
		for _, result := range w.resultsOf(reply()) {
			require.NotEmpty(w.t, result.Attributes.ID, result.Body)
			ids = append(ids, result.Attributes.ID)
		}
		require.Len(w.t, ids, len(payloads))
		return ids
	}
}

func (w *workerRig) feedAll(payloads ...string) []string {
	w.t.Helper()
	return w.startFeed(payloads...)()
}

// receive bounds the wait, unless the query does.
func (w *workerRig) receive(query string) pulsubtest.Batch {
	w.t.Helper()
	return w.Receive(workerPath, fmt.Sprintf("%s&wait=%g", query, pulsubtest.Patience.Seconds()))
}

// settle calls commit, rollback or extend, which must work.
func (w *workerRig) settle(verb, receipt string, ids ...string) {
	w.t.Helper()
	reply := w.Settle(verb, workerPath, receipt, ids...)
	require.Equal(w.t, http.StatusNoContent, reply.Status, reply.Body)
}

// recorder keeps what other goroutines see.
type recorder[T any] struct {
	mu   sync.Mutex
	seen []T
}

func (r *recorder[T]) add(value T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, value)
}

func (r *recorder[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

// recordCalls keeps one figure of each call of a Pub/Sub method.
func recordCalls[Request any](w *workerRig, method string, figure func(Request) int) *recorder[int] {
	calls := &recorder[int]{}
	w.PubSub.Faults().Intercept(method, func(_ context.Context, request any) error {
		if typed, ok := request.(Request); ok {
			calls.add(figure(typed))
		}
		return nil
	})
	return calls
}

// joined spells a batch's payloads in sorted order, since Google keeps none among messages without a key.
func joined(batch pulsubtest.Batch) string {
	return strings.Join(slices.Sorted(slices.Values(pulsubtest.Payloads(batch.Messages))), " ")
}
