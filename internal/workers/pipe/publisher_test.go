package pipe_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers/logical"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

func TestMaxOutstandingIsTheTotalAcrossCallersAndKeys(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		reached, resume := r.stall("Publish")
		p := r.publisher(`"maxOutstanding":10,"batchCount":3`)
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				results, err := p.Publish(r.ctx, keyed(25, 5))
				assert.NoError(t, err)
				assert.Len(t, results, 25)
			})
		}
		r.await(reached)
		pulsubtest.Eventually(t, "the publisher is full", func() bool { return p.Counts().Outstanding >= 10 })
		assert.EqualValues(t, 10, p.Counts().Outstanding)

		r.PubSub.Faults().Intercept("Publish", func(context.Context, any) error {
			assert.LessOrEqual(t, p.Counts().Outstanding, int64(10))
			return nil
		})
		resume()
		callers.Wait()
		assert.Equal(t, pipe.Counts{Published: 100}, p.Counts())
		r.drain("orders", 100)
	})
}

func TestOutstandingBytesAreBounded(t *testing.T) {
	r := start(t, onGoogle)
	r.stall("Publish")
	p := r.publisher("")
	inputs, payload := make([]pipe.Input, 100), make([]byte, 4<<20)
	for i := range inputs {
		inputs[i].Payload, inputs[i].Key = payload, "k"
	}
	ctx, giveUp := context.WithCancel(r.ctx)
	var caller sync.WaitGroup
	caller.Go(func() {
		_, err := p.Send(ctx, inputs)
		assert.NoError(t, err)
	})
	pulsubtest.Eventually(t, "messages are taken in", func() bool { return p.Counts().Outstanding > 0 })
	giveUp()
	caller.Wait()
	assert.EqualValues(t, pipe.MaxOutstandingBytes/len(payload), p.Counts().Outstanding)
}

func TestBatchLeavesAtItsFirstCondition(t *testing.T) {
	r := start(t, onGoogle)
	var mu sync.Mutex
	var sizes []int
	r.PubSub.Faults().Intercept("Publish", func(_ context.Context, request any) error {
		mu.Lock()
		defer mu.Unlock()
		if request, ok := request.(*pubsubpb.PublishRequest); ok {
			sizes = append(sizes, len(request.GetMessages()))
		}
		return nil
	})
	const never = `"publishTimeoutSeconds":-1,"batchDelayMs":600000,`
	for settings, want := range map[string][]int{
		never + `"batchCount":4`: {4, 4}, never + `"batchBytes":6`: {2, 2, 2, 2}, `"batchDelayMs":1`: {8}, `"batchCount":5`: {5, 3},
	} {
		results, err := r.publisher(settings).Publish(r.ctx, text("aaa", "bbb", "ccc", "ddd", "eee", "fff", "ggg", "hhh"))
		require.NoError(t, err)
		requirePublished(t, results)
		mu.Lock()
		assert.ElementsMatch(t, want, sizes, settings)
		sizes = nil
		mu.Unlock()
	}
}

func TestRetriesKeepEachKeysOrderOnGoogle(t *testing.T) {
	r := start(t, onGoogle)
	var calls atomic.Int64
	r.PubSub.Faults().Intercept("Publish", func(context.Context, any) error {
		if calls.Add(1)%3 == 0 {
			return status.Error(codes.Unavailable, "every third")
		}
		return nil
	})
	p, sent := r.publisher(`"batchCount":7,"retryDelayMs":1,"retryAttempts":100`), keyed(500, 3)
	results, err := p.Publish(r.ctx, sent)
	require.NoError(t, err)
	requirePublished(t, results)
	assert.Positive(t, p.Counts().Retries)
	assertKeyOrder(t, sent, r.drain("orders", len(sent)))
}

// halfHearted stores the first half of each publication, as an owner that fails part way does.
type halfHearted struct{ pipe.Topics }

func (h halfHearted) Publish(ctx context.Context, p *pulsar.Publication) ([]pulsar.SendResult, error) {
	half := *p
	half.Messages = p.Messages[:(len(p.Messages)+1)/2]
	results, err := h.Topics.Publish(ctx, &half)
	for len(results) < len(p.Messages) {
		results = append(results, pulsar.SendResult{Err: pulsar.Refuse(pulsar.Unavailable, "not now")})
	}
	return results, err
}

func TestRetriesSendOnlyWhatFailedOnPulsar(t *testing.T) {
	r := start(t, onPulsar)
	r.env.Topics = halfHearted{r.env.Topics}
	results, err := r.publisher(`"batchCount":7,"maxOutstanding":50,"retryDelayMs":0,"retryAttempts":10`).Publish(r.ctx, text(numbers(200)...))
	require.NoError(t, err)
	requirePublished(t, results)
	got := r.drain("orders", 200)
	assert.Equal(t, numbers(200), payloads(got))
	for i := range got {
		assert.Equal(t, results[i].ID, got[i].ID)
	}
}

func TestKeyWorksAgainAfterItsRetriesRanOut(t *testing.T) {
	r := start(t, onGoogle)
	for range 3 {
		r.PubSub.Faults().FailNext("Publish", codes.Internal)
	}
	p := r.publisher(`"batchCount":1,"retryDelayMs":0,"retryAttempts":2`)
	results, err := p.Publish(r.ctx, keyed(2, 1))
	require.NoError(t, err)
	assertRefused(t, pulsar.Unavailable, results[0].Err)
	assert.NoError(t, results[1].Err)
	assert.EqualValues(t, 2, p.Counts().Retries)
}

func TestTimeoutGivesAResultWhileTheCallHangs(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		_, resume := r.stall("Publish")
		defer resume()
		p := r.publisher(`"publishTimeoutSeconds":1,"failOnError":true`)
		results, err := p.Publish(r.ctx, text("late"))
		require.NoError(t, err)
		assert.ErrorContains(t, results[0].Err, "timed out after 1 s")
		assert.Equal(t, results[0].Err, p.Err())
	})
}

func TestFailuresAreResultsAndGoToTheErrorTopic(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		elsewhere := r.as(onGoogle).create("elsewhere")
		p := r.publisher(fmt.Sprintf(`"errorTopic":%q`, r.create("errors")))
		inputs := text("good", "bad", "lost", "moved")
		inputs[0].Encoding = "csv"
		inputs[1].Err, inputs[1].Original = errors.New("not a string"), json.RawMessage(`{"properties":{"n":1}}`)
		inputs[2].Properties = map[string]string{pipe.TopicProperty: r.prefix + "missing"}
		inputs[3].Properties = map[string]string{pipe.TopicProperty: elsewhere}
		topics := r.PubSub.TopicNames()
		results, err := p.Publish(r.ctx, inputs)
		require.NoError(t, err)

		const failure = `{"attributes":{"msg.KeyError":true,"originalMessage":{"properties":{"n":1}}},"body":"not a string"}`
		rendered, err := json.Marshal(results[:2])
		require.NoError(t, err)
		assert.JSONEq(t, fmt.Sprintf(`[{"attributes":{"msg.MessageID":%q}},%s]`, results[0].ID, failure), string(rendered))
		assertRefused(t, pulsar.NotFound, results[2].Err)
		assert.Equal(t, topics, r.PubSub.TopicNames(), "an override creates nothing")
		assert.Contains(t, payloads(r.drain("errors", 2)), failure)
		assert.Equal(t, "csv", r.drain("orders", 1)[0].Encoding)
		assert.Equal(t, inputs[3].Properties, r.as(onGoogle).drain("elsewhere", 1)[0].Properties)
		assert.NoError(t, p.Err())
	})
}

func TestNoTopicFailsThePublisherAfterWhatCameBefore(t *testing.T) {
	r := start(t, onPulsar)
	p, inputs := r.open(r.spec(`"kind":"publish"`, "")), text("before", "nowhere", "after")
	inputs[0].Properties = map[string]string{pipe.TopicProperty: onPulsar + "orders"}
	inputs[2].Properties = inputs[0].Properties
	results, err := p.Publish(r.ctx, inputs)
	require.NoError(t, err)
	assert.NoError(t, results[0].Err)
	assert.ErrorIs(t, results[1].Err, pipe.ErrNoTopic)
	assertRefused(t, pulsar.Conflict, results[2].Err)

	r.await(p.Failed())
	_, err = p.Publish(r.ctx, inputs[:1])
	assertRefused(t, pulsar.Conflict, err)
	assert.ErrorIs(t, p.Close(r.ctx), pipe.ErrNoTopic)
	assert.Equal(t, []string{"before"}, payloads(r.drain("orders", 1)))
}

func TestNothingOfAKeyFollowsItsFailureUnderFailOnError(t *testing.T) {
	r := start(t, onGoogle)
	r.PubSub.Faults().FailNext("Publish", codes.PermissionDenied)
	p := r.publisher(`"batchCount":1,"failOnError":true`)
	_, err := p.Publish(r.ctx, keyed(5, 1))
	require.NoError(t, err)
	assertRefused(t, pulsar.Forbidden, p.Err())
	assert.EqualValues(t, 5, p.Counts().Failed)
	r.drain("orders", 0)
}

func TestBadFrameRefusesTheWholeCall(t *testing.T) {
	r := start(t, onGoogle)
	frame, err := logical.Encode([][]byte{[]byte("a"), []byte("b")})
	require.NoError(t, err)
	p := r.publisher(`"logicalMessageMode":true`, pipe.InOrder)
	_, err = p.Publish(r.ctx, text(string(frame), string(frame[:len(frame)-1])))
	assertRefused(t, pulsar.Invalid, err)

	results, err := p.Publish(r.ctx, text(string(frame), string(frame)))
	require.NoError(t, err)
	require.Len(t, results, 4)
	assert.Equal(t, 1, results[2].Input)
	assert.Equal(t, []string{"a", "b", "a", "b"}, payloads(r.drain("orders", 4)))
}

func TestStreamOfSendsKeepsItsOrderAndCloseFlushesIt(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		p := r.publisher(`"publishTimeoutSeconds":-1,"batchDelayMs":600000`, pipe.InOrder)
		for _, payload := range numbers(3050) {
			_, err := p.Send(r.ctx, text(payload))
			require.NoError(t, err)
		}
		require.NoError(t, p.Close(r.ctx))
		assert.Equal(t, numbers(3050), payloads(r.drain("orders", 3050)))
	})
}

func TestCloseOutOfTimeFailsWhatIsUnfinished(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		reached, resume := r.stall("Publish")
		defer resume()
		p := r.publisher(`"publishTimeoutSeconds":-1`)
		pending, err := p.Send(r.ctx, keyed(900, 2))
		require.NoError(t, err)
		r.await(reached)
		ended, end := context.WithCancel(r.ctx)
		end()
		require.NoError(t, p.Close(ended))
		for _, result := range pending.Wait() {
			require.ErrorContains(t, result.Err, "stopping")
		}
	})
}

// buggy panics on every publish, and on every poll but the first.
type buggy struct {
	pipe.Topics
	polls atomic.Int64
}

func (*buggy) Publish(context.Context, *pulsar.Publication) ([]pulsar.SendResult, error) {
	panic("in a publish")
}

func (b *buggy) Receive(ctx context.Context, topic pulsar.Topic, subscription string, request pulsar.ReceiveRequest) (pulsar.Received, error) {
	if b.polls.Add(1) > 1 {
		panic("in a poll")
	}
	return b.Topics.Receive(ctx, topic, subscription, request)
}

func TestPanicOnAWorkersGoroutineFailsOnlyTheWorker(t *testing.T) {
	r := start(t, onPulsar)
	r.fill(text("a"))
	faulty := r.as(onPulsar)
	faulty.env.Topics = &buggy{Topics: r.env.Topics}
	p := faulty.publisher("")
	_, err := p.Publish(r.ctx, text("b"))
	require.NoError(t, err)
	assert.ErrorContains(t, p.Err(), "in a publish")

	faulty.webhook(func(context.Context, string) int { return http.StatusServiceUnavailable })
	assert.ErrorContains(t, faulty.consumer("orders", toHook+forGood+`"limit":10`).Forward(r.ctx), "in a poll")
	assert.Equal(t, []string{"a"}, payloads(r.drain("orders", 1)))
}

func TestKeylessMessagesOfOneSendKeepTheirOrderOnGoogle(t *testing.T) {
	r := start(t, onGoogle)
	r.PubSub.Faults().FailNext("Publish", codes.Unavailable)
	results, err := r.publisher(`"batchCount":1,"retryDelayMs":20`).Publish(r.ctx, text(numbers(20)...))
	require.NoError(t, err)
	requirePublished(t, results)
	assert.Equal(t, numbers(20), payloads(r.drain("orders", 20)))
}

func TestDeletedTopicIsCreatedAgainWithItsSubscription(t *testing.T) {
	r := start(t, onPulsar)
	p := r.publisher(`"subscriptionToCreate":"orders-sub"`)
	r.Expect(http.StatusNoContent, http.MethodDelete, pulsubtest.Namespace+"/orders?force=true", nil)
	results, err := p.Publish(r.ctx, text("a", "b"))
	require.NoError(t, err)
	requirePublished(t, results)
	assert.Equal(t, []string{"a", "b"}, payloads(r.drain("orders", 2)))
}
