package pipe_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/backend/native"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

var (
	_ pipe.Topics = session.Relay{}
	_ pipe.Topics = (*client.Client)(nil)
)

const (
	onGoogle = ""
	onPulsar = "persistent://public/default/"
)

// rig is a server, and on it the topic orders of one kind, with the subscription orders-sub.
type rig struct {
	*pulsubtest.Server
	t *testing.T
	// ctx ends when the test has waited too long.
	ctx    context.Context
	env    pipe.Env
	prefix string
}

func start(t *testing.T, prefix string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{Server: pulsubtest.Start(t), t: t, prefix: prefix}
	ctx, cancel := context.WithTimeout(t.Context(), 2*pulsubtest.Patience)
	t.Cleanup(cancel)
	google, err := native.Open(ctx, native.Config{Project: "local", Endpoint: r.PubSub.Addr()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, google.Close()) })
	r.ctx, r.env = ctx, pipe.Env{Topics: r.Sessions.Relay(), Google: google, Client: pulsar.Client{Name: "worker"}, Logger: slog.New(slog.DiscardHandler)}
	r.create("orders")
	return r
}

func onBothKinds(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	for name, prefix := range map[string]string{"google": onGoogle, "pulsar": onPulsar} {
		t.Run(name, func(t *testing.T) { test(t, start(t, prefix)) })
	}
}

// as is the same server, with topics of another kind.
func (r *rig) as(prefix string) *rig {
	other := *r
	other.prefix = prefix
	return &other
}

// spec takes further members of the JSON object, if any.
func (r *rig) spec(members, more string) *spec.Spec {
	r.t.Helper()
	if more != "" {
		members += "," + more
	}
	s, err := spec.Parse([]byte("{" + members + "}"))
	require.NoError(r.t, err)
	return s
}

// create makes a topic with the subscription {topic}-sub, and gives its name.
func (r *rig) create(topic string) string {
	r.t.Helper()
	s := r.spec(fmt.Sprintf(`"kind":"publish","topic":%q,"subscriptionToCreate":%q`, r.prefix+topic, topic+"-sub"), "")
	p, err := pipe.OpenPublisher(r.ctx, r.env, s)
	require.NoError(r.t, err)
	require.NoError(r.t, p.Close(r.ctx))
	return r.prefix + topic
}

func (r *rig) publisher(settings string, options ...pipe.PublisherOption) *pipe.Publisher {
	r.t.Helper()
	return r.open(r.spec(fmt.Sprintf(`"kind":"publish","topic":"%sorders"`, r.prefix), settings), options...)
}

func (r *rig) open(s *spec.Spec, options ...pipe.PublisherOption) *pipe.Publisher {
	r.t.Helper()
	p, err := pipe.OpenPublisher(r.ctx, r.env, s, options...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		_ = p.Close(r.t.Context()) // Some tests make it fail.
		assert.Zero(r.t, p.Counts().Outstanding)
	})
	return p
}

func (r *rig) consumeSpec(topic, settings string) *spec.Spec {
	return r.spec(fmt.Sprintf(`"kind":"consume","topic":%q,"subscription":%q`, r.prefix+topic, topic+"-sub"), settings)
}

// consumer checks at the end of the test that every message it received was settled.
func (r *rig) consumer(topic, settings string) *pipe.Consumer {
	r.t.Helper()
	c, err := pipe.OpenConsumer(r.ctx, r.env, r.consumeSpec(topic, settings))
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		c.Close()
		counts := c.Counts()
		assert.Equal(r.t, counts.Received, counts.Acknowledged+counts.Released+counts.Expired, "%+v", counts)
		assert.Zero(r.t, counts.Outstanding)
	})
	return c
}

// fill publishes to orders.
func (r *rig) fill(inputs []pipe.Input) {
	r.t.Helper()
	results, err := r.publisher(`"batchDelayMs":0`, pipe.InOrder).Publish(r.ctx, inputs)
	require.NoError(r.t, err)
	requirePublished(r.t, results)
}

// drain takes count messages off a topic, and checks that there are no more.
func (r *rig) drain(topic string, count int) (got []pipe.Message) {
	r.t.Helper()
	if count > 0 {
		c := r.consumer(topic, fmt.Sprintf(`"acknowledge":"transactional","pollCount":1000,"limit":%d`, count))
		require.NoError(r.t, c.Stream(r.ctx, func(messages []pipe.Message) error {
			got = append(got, messages...)
			return nil
		}))
	}
	require.Empty(r.t, payloads(r.receive(r.consumer(topic, `"limit":0`)).Messages))
	return got
}

func (r *rig) receive(c *pipe.Consumer) pipe.Received {
	r.t.Helper()
	batch, err := c.Receive(r.ctx, 0, -1)
	require.NoError(r.t, err)
	return batch
}

// stall holds every call of a method until resume. reached is closed by the first.
func (r *rig) stall(method string) (reached <-chan struct{}, resume func()) {
	first, reach := context.WithCancel(context.Background())
	stalled, resume := context.WithCancel(r.ctx)
	r.PubSub.Faults().Intercept(method, func(ctx context.Context, _ any) error {
		reach()
		select {
		case <-stalled.Done():
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	r.t.Cleanup(reach)
	return first.Done(), resume
}

func (r *rig) await(event <-chan struct{}) {
	r.t.Helper()
	select {
	case <-event:
	case <-r.ctx.Done():
		require.FailNow(r.t, "the event did not come")
	}
}

func text(payloads ...string) []pipe.Input {
	inputs := make([]pipe.Input, len(payloads))
	for i, payload := range payloads {
		inputs[i].Payload = []byte(payload)
	}
	return inputs
}

func numbers(count int) []string { return pulsubtest.Numbered("m", count) }

// keyed deals numbered messages to that many keys.
func keyed(count, keys int) []pipe.Input {
	inputs := text(numbers(count)...)
	for i := range inputs {
		inputs[i].Key, inputs[i].HasKey = fmt.Sprint("key", i%keys), true
	}
	return inputs
}

func payloads(messages []pipe.Message) []string {
	texts := make([]string, len(messages))
	for i := range messages {
		texts[i] = string(messages[i].Payload)
	}
	return texts
}

func assertKeyOrder(t *testing.T, sent []pipe.Input, got []pipe.Message) {
	t.Helper()
	want, have := map[string][]string{}, map[string][]string{}
	for _, m := range sent {
		want[m.Key] = append(want[m.Key], string(m.Payload))
	}
	for _, m := range got {
		have[m.Key] = append(have[m.Key], string(m.Payload))
	}
	assert.Equal(t, want, have)
}

func requirePublished(t *testing.T, results []pipe.Result) {
	t.Helper()
	for _, result := range results {
		require.NoError(t, result.Err)
		require.NotEmpty(t, result.ID)
	}
}

func assertRefused(t *testing.T, kind pulsar.Kind, err error) {
	t.Helper()
	var refusal *pulsar.Error
	if assert.ErrorAs(t, err, &refusal) {
		assert.Equal(t, kind, refusal.Kind, refusal.Reason)
	}
}
