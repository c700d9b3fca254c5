package pipe_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

// failOnePartition fails the Google topic that is published to first, until mended.
func (r *rig) failOnePartition(mended func() bool) {
	var first atomic.Pointer[string]
	r.PubSub.Faults().Intercept("Publish", func(_ context.Context, request any) error {
		publish, _ := request.(*pubsubpb.PublishRequest)
		if first.CompareAndSwap(nil, new(publish.GetTopic())); *first.Load() == publish.GetTopic() && !mended() {
			return status.Error(codes.Unavailable, "one partition is down")
		}
		return nil
	})
}

func TestRetryStaysInItsPartitionAndSoInOrder(t *testing.T) {
	const count, target = 40, onPulsar + "spread"
	ways := map[string]func(*rig){
		"publisher": func(r *rig) {
			p := r.open(r.spec(fmt.Sprintf(`"kind":"publish","topic":%q,"retryDelayMs":0`, target), ""))
			r.failOnePartition(func() bool { return p.Counts().Retries > 0 })
			results, err := p.Publish(r.ctx, text(numbers(count)...))
			require.NoError(r.t, err)
			requirePublished(r.t, results)
			assert.Positive(r.t, p.Counts().Retries)
		},
		"forwarder": func(r *rig) {
			r.fill(text(numbers(count)...))
			c := r.consumer("orders", fmt.Sprintf(`"targetTopic":%q,"retryDelayMs":0,"pollCount":100,"limit":200`, target))
			r.failOnePartition(func() bool { return c.Counts().Retries > 0 })
			var running sync.WaitGroup
			running.Go(func() { assert.NoError(r.t, c.Forward(r.ctx)) })
			defer running.Wait()
			defer c.Close()
			assert.Positive(r.t, r.awaitAcknowledged(c, count).Retries)
		},
	}
	t.Parallel()
	for name, send := range ways {
		for _, overHTTP := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " over HTTP ", overHTTP), func(t *testing.T) {
				r := start(t, onPulsar)
				r.CreateTopic("spread", 4, "spread-sub")
				if overHTTP {
					remote := client.New(r.URL)
					t.Cleanup(remote.Close)
					r.env.Topics = remote
				}
				send(r)
				byPartition := map[int][]int{}
				for _, m := range r.drain("spread", count) {
					index := pulsubtest.ParseID(t, m.ID).Partition
					byPartition[index] = append(byPartition[index], slices.Index(numbers(count), string(m.Payload)))
				}
				for index, got := range byPartition {
					assert.IsIncreasing(t, got, "partition %d", index)
				}
			})
		}
	}
}

func TestGoogleTopicHasNoPartitionToName(t *testing.T) {
	r := start(t, onGoogle)
	inputs := make([]pipe.Input, 1)
	inputs[0].Payload, inputs[0].ToPartition = []byte("x"), new(0)
	results, err := r.publisher("").Publish(r.ctx, inputs)
	require.NoError(t, err)
	assert.ErrorContains(t, results[0].Err, "has no partition")
}

func TestAFinalFailureOfAMessageIsNotRetried(t *testing.T) {
	r := start(t, onPulsar)
	r.Expect(http.StatusOK, http.MethodPost, pulsubtest.Namespace+"/orders/terminate", nil)
	topic, err := pulsar.ParseTopic(onPulsar + "orders")
	require.NoError(t, err)
	results, err := r.env.Topics.Publish(r.ctx, &pulsar.Publication{Topic: topic, Messages: []*pulsar.Message{{}}})
	require.NoError(t, err)
	require.ErrorIs(t, results[0].Err, pulsar.ErrTerminated)
	assert.False(t, pulsar.Retryable(results[0].Err))
}
