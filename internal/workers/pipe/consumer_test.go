package pipe_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers/logical"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

const (
	transactional = `"acknowledge":"transactional",`
	// forGood is a deadline that no test outlasts: what comes again has been released.
	forGood = `"messageDeadlineSeconds":600,`
)

func TestLimitEndsARun(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text(numbers(12)...))
		rest := numbers(12)
		for _, run := range []struct {
			settings string
			count    int
		}{
			{`"limit":1`, 1}, {`"limit":5,"pollCount":2`, 5}, {`"limit":0,"pollCount":2`, 2}, {`"limit":"S","pollCount":3`, 4},
			{`"limit":0`, 0}, {`"limit":"S","timeoutSeconds":0`, 0}, {`"timeoutSeconds":1`, 0},
		} {
			batch := r.receive(r.consumer("orders", `"acknowledge":"immediate",`+run.settings))
			assert.Equal(t, rest[:run.count], payloads(batch.Messages), run.settings)
			assert.Equal(t, pipe.NoReceipt, batch.Receipt)
			rest = rest[run.count:]
		}
	})
}

func TestAllAvailableDoesNotChaseSteadyTraffic(t *testing.T) {
	r := start(t, onGoogle)
	p := r.publisher(`"batchCount":1`)
	r.PubSub.Faults().Intercept("Pull", func(ctx context.Context, _ any) error {
		_, err := p.Publish(ctx, text("one more"))
		return err
	})
	assert.Len(t, r.receive(r.consumer("orders", `"limit":"S","pollCount":10`)).Messages, 2)
}

func TestCallerCanNarrowARun(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text(numbers(6)...))
		c := r.consumer("orders", `"acknowledge":"immediate","limit":3`)
		for _, run := range [][2]int{{2, 2}, {9, 3}, {0, 1}} {
			batch, err := c.Receive(r.ctx, run[0], 600*time.Millisecond)
			require.NoError(t, err)
			assert.Len(t, batch.Messages, run[1])
		}
	})
}

func TestRunGathersOneKeyFromAnOrderedSubscription(t *testing.T) {
	r := start(t, onGoogle)
	r.fill(keyed(10, 1))
	c := r.consumer("orders", transactional+`"limit":4`)
	for _, want := range [][]string{numbers(10)[:4], numbers(10)[4:8], numbers(10)[8:]} {
		batch := r.receive(c)
		require.Equal(t, want, payloads(batch.Messages))
		assert.Zero(t, batch.Messages[0].Redeliveries)
		require.NoError(t, c.Commit(r.ctx, pipe.Selection{Receipt: batch.Receipt}))
	}
	assert.Equal(t, pipe.Counts{Received: 10, Acknowledged: 10}, c.Counts())
}

func TestBatchIsBoundedWhateverTheLimit(t *testing.T) {
	r := start(t, onGoogle)
	r.fill(text(numbers(pipe.MaxBatchMessages + 1)...))
	c := r.consumer("orders", transactional+`"limit":"S","pollCount":999`)
	assert.Len(t, r.receive(c).Messages, pipe.MaxBatchMessages)
	assert.Len(t, r.receive(c).Messages, 1)
}

func TestReceiptSettlesMessageByMessage(t *testing.T) {
	check := func(t *testing.T, r *rig) {
		r.fill(text("a", "b", "c"))
		c := r.consumer("orders", transactional+forGood+`"limit":3`)
		batch := r.receive(c)
		selection := func(ids ...string) pipe.Selection { return pipe.Selection{Receipt: batch.Receipt, IDs: ids} }
		a, b := batch.Messages[0].ID, batch.Messages[1].ID

		assertRefused(t, pulsar.Conflict, c.Commit(r.ctx, selection(a, "unknown")))
		require.NoError(t, c.Commit(r.ctx, selection(a)))
		assertRefused(t, pulsar.Conflict, c.Rollback(r.ctx, selection(a)))
		require.NoError(t, c.Extend(r.ctx, selection(), time.Minute))
		require.NoError(t, c.Rollback(r.ctx, selection(b)))
		require.NoError(t, c.Commit(r.ctx, selection()))
		assertRefused(t, pulsar.Conflict, c.Commit(r.ctx, selection()))
		assert.Equal(t, pipe.Counts{Received: 3, Acknowledged: 2, Released: 1}, c.Counts())
		assert.Equal(t, []string{"b"}, payloads(r.drain("orders", 1)))
	}
	onBothKinds(t, check)
	t.Run("through HTTP", func(t *testing.T) {
		r := start(t, onPulsar)
		remote := client.New(r.URL)
		t.Cleanup(remote.Close)
		r.env.Topics = remote
		check(t, r)
	})
}

func TestMessageComesAgainAtItsDeadlineAndIsCounted(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text("a"))
		c := r.consumer("orders", transactional+`"messageDeadlineSeconds":1`)
		first, second := r.receive(c), r.receive(c)
		assert.Equal(t, first.Messages[0].ID, second.Messages[0].ID)
		assert.Equal(t, 1, second.Messages[0].Redeliveries)
		assertRefused(t, pulsar.Conflict, c.Commit(r.ctx, pipe.Selection{Receipt: first.Receipt}))
		assert.EqualValues(t, 1, c.Counts().Redelivered)
	})
}

func TestNeverAcknowledgesNothing(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text("a", "b"))
		c := r.consumer("orders", forGood+`"limit":1`)
		assertRefused(t, pulsar.Conflict, c.Commit(r.ctx, pipe.Selection{Receipt: r.receive(c).Receipt}))
		require.NoError(t, c.Stream(r.ctx, func([]pipe.Message) error { return nil }))
		c.Close()
		assert.ElementsMatch(t, []string{"a", "b"}, payloads(r.drain("orders", 2)))
	})
}

func TestListingUnderNeverGivesEachMessageOnce(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(keyed(5, 1))
		var got []string
		require.NoError(t, r.consumer("orders", `"limit":"S"`).Stream(r.ctx, func(messages []pipe.Message) error {
			got = append(got, payloads(messages)...)
			return nil
		}))
		assert.Equal(t, numbers(5), got)
		assert.Equal(t, got, payloads(r.drain("orders", 5)))
	})
}

func TestLogicalMessagesEndAtCountOrSize(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text("a", "b", "c", "long one", "d", "e"))
		c := r.consumer("orders", transactional+`"logicalMessageMode":true,"logicalMessageCount":3,"logicalMessageBytes":8,"pollCount":10,"timeoutSeconds":1`)
		for _, want := range [][][]byte{{{'a'}, {'b'}, {'c'}}, {[]byte("long one")}, {{'d'}, {'e'}}} {
			batch := r.receive(c)
			require.Len(t, batch.Messages, 1)
			got, err := logical.Decode(batch.Messages[0].Payload)
			require.NoError(t, err)
			assert.ElementsMatch(t, want, got)
			require.NoError(t, c.Commit(r.ctx, pipe.Selection{Receipt: batch.Receipt, IDs: []string{batch.Messages[0].ID}}))
		}
		r.drain("orders", 0)
	})
}

func TestPanicOrErrorReleasesWhatWasReceived(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text("a", "b"))
		c := r.consumer("orders", transactional+forGood+`"limit":2,"pollCount":2`)
		assert.Panics(t, func() { _ = c.Stream(r.ctx, func([]pipe.Message) error { panic("in the handler") }) })
		broken := errors.New("broken pipe")
		assert.ErrorIs(t, c.Stream(r.ctx, func([]pipe.Message) error { return broken }), broken)
		assert.Positive(t, c.Counts().Released)
		assert.Equal(t, c.Counts().Received, c.Counts().Released)
		assert.ElementsMatch(t, []string{"a", "b"}, payloads(r.drain("orders", 2)))
	})
}

func TestCallerThatGivesUpOrAStopReleasesWhatWasGathered(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		r.fill(text("a", "b"))
		for _, byClose := range []bool{false, true} {
			c := r.consumer("orders", `"acknowledge":"immediate",`+forGood+`"limit":3`)
			ctx, giveUp := context.WithCancel(r.ctx)
			var caller sync.WaitGroup
			caller.Go(func() {
				_, err := c.Receive(ctx, 0, -1)
				assert.Error(t, err)
			})
			pulsubtest.Eventually(t, "both are gathered", func() bool { return c.Counts().Received == 2 })
			if byClose {
				c.Close()
			}
			giveUp()
			caller.Wait()
			assert.EqualValues(t, 2, c.Counts().Released)
		}
		r.drain("orders", 2)
	})
}

func TestAccountThatMayNotLookCanConsume(t *testing.T) {
	r := start(t, onGoogle)
	for _, method := range []string{"GetTopic", "CreateTopic", "GetSubscription", "CreateSubscription"} {
		r.PubSub.Faults().Intercept(method, func(context.Context, any) error { return status.Error(codes.PermissionDenied, "not for this role") })
	}
	r.fill(text("a"))
	c := r.consumer("orders", transactional+`"createSubscription":true`)
	require.NoError(t, c.Commit(r.ctx, pipe.Selection{Receipt: r.receive(c).Receipt}))
	r.drain("orders", 0)
}

func TestSubscriptionMustExistOnTheSpecsTopic(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *rig) {
		for _, settings := range []string{"", `"createSubscription":true`} {
			_, err := pipe.OpenConsumer(r.ctx, r.env, r.consumeSpec("missing", settings))
			assertRefused(t, pulsar.NotFound, err)
		}
		s := r.consumeSpec("orders", "")
		s.Topic = r.create("other")
		_, err := pipe.OpenConsumer(r.ctx, r.env, s)
		assert.Error(t, err)
	})
}

func TestADelayedMessageKeepsItsDeliveryTime(t *testing.T) {
	r := start(t, onPulsar)
	topic, err := pulsar.ParseTopic(onPulsar + "orders")
	require.NoError(t, err)
	due := time.Now().Truncate(time.Millisecond)
	_, err = r.env.Topics.Publish(r.ctx, &pulsar.Publication{Topic: topic, Messages: []*pulsar.Message{{DeliverAt: due}}})
	require.NoError(t, err)
	assert.WithinDuration(t, due, r.drain("orders", 1)[0].DeliverAt, 0)
}
