package sockets_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
	"github.com/pulsub/pulsub/translate"
)

// A consumer acts on a message when it acknowledges it. So each key's messages must be acted on in order,
// though consumers lag, and leave with messages that they have not acknowledged.
func TestKeySharedKeepsEachKeysOrderWhileConsumersComeAndGo(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := start(t)
			random := rand.New(rand.NewPCG(seed, 0))
			topic := r.CreateTopic("t", 3, "s")
			messages, sent := make([]pulsubtest.Message, 1500), map[string]int{}
			for i := range messages {
				key := fmt.Sprint("key-", random.IntN(20))
				messages[i] = pulsubtest.Message{Key: key, Payload: strconv.Itoa(sent[key])}
				sent[key]++
			}
			r.PublishMessages(topic, messages...)

			var consumers []*sockettest.Socket
			done := map[string]int{}
			for left := len(messages); left > 0; left-- {
				if len(consumers) > 1 && random.IntN(40) == 0 {
					at := random.IntN(len(consumers))
					consumers[at].Close()
					consumers = slices.Delete(consumers, at, at+1)
				}
				if len(consumers) == 0 || (len(consumers) < 5 && random.IntN(30) == 0) {
					consumers = append(consumers, r.dial("consumer", "t/s?subscriptionType=Key_Shared&receiverQueueSize=20"))
				}
				consumer := anyWithAFrame(t, random, consumers)
				delivery := consumer.Next()
				require.Equal(t, strconv.Itoa(done[delivery.Key]), string(delivery.Payload), delivery.Key)
				done[delivery.Key]++
				consumer.Ack(delivery)
			}
			r.awaitBacklog(topic, "s", 0)
		})
	}
}

func anyWithAFrame(t *testing.T, random *rand.Rand, consumers []*sockettest.Socket) (found *sockettest.Socket) {
	t.Helper()
	order := random.Perm(len(consumers))
	pulsubtest.Eventually(t, "a message comes", func() bool {
		return slices.ContainsFunc(order, func(i int) bool { found = consumers[i]; return len(found.Frames) > 0 })
	})
	return found
}

func TestANackedMessageNeitherHoldsUpNorRepeatsItsNeighbours(t *testing.T) {
	r := start(t)
	for _, kind := range []string{"Exclusive", "Shared", "Failover", "Key_Shared"} {
		topic := r.CreateTopic(kind, 0)
		options := "?receiverQueueSize=5&subscriptionType=" + kind
		slow := r.dial("consumer", kind+"/slow"+options+"&negativeAckRedeliveryDelay=3600000")
		quick := r.dial("consumer", kind+"/quick"+options+"&negativeAckRedeliveryDelay=10")
		payloads := pulsubtest.Numbered("m", 50)
		r.Publish(topic, payloads...)

		slow.Nack(slow.Next())
		require.Equal(t, payloads[1:], slow.Take(49), kind)
		r.awaitBacklog(topic, "slow", 1)

		quick.Nack(quick.Next())
		require.ElementsMatch(t, payloads, quick.Take(50), kind)
		r.awaitBacklog(topic, "quick", 0)
		quick.Quiet()
	}
}

func TestTheStandbyTakesOverWhatTheActiveConsumerLeft(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 0)
	active := r.dial("consumer", "t/s?subscriptionType=Failover")
	standby := r.dial("consumer", "t/s?subscriptionType=Failover")
	r.Publish(topic, "a", "b", "c")
	require.Equal(t, []string{"a"}, active.Take(1))
	active.Next()
	r.awaitBacklog(topic, "s", 2)
	require.Empty(t, standby.Frames)

	require.NoError(t, active.Conn.CloseNow())
	r.Publish(topic, "d")
	require.Equal(t, []string{"b", "c", "d"}, standby.Take(3))
}

func TestALowerPriorityGetsOnlyWhatTheHigherHasNoRoomFor(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 0)
	low := r.dial("consumer", "t/s?subscriptionType=Shared&priorityLevel=1")
	high := r.dial("consumer", "t/s?subscriptionType=Shared&receiverQueueSize=2")
	r.Publish(topic, "a", "b", "c")
	require.Equal(t, []string{"c"}, low.Take(1))
	require.Equal(t, []string{"a", "b"}, high.Take(2))
}

func TestAnExclusiveConsumerCanComeStraightBack(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 0, "s")
	payloads := pulsubtest.Numbered("m", 20)
	r.Publish(topic, payloads...)
	for _, payload := range payloads {
		consumer := r.dial("consumer", "t/s")
		require.Equal(t, []string{payload}, consumer.Take(1))
		consumer.Close()
	}
}

func TestADelayOutlastsARestart(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 0)
	const path = "t/s?subscriptionType=Shared"
	consumer, producer := r.dial("consumer", path), r.dial("producer", "t")
	due := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
	producer.Send(map[string]any{"payload": []byte("tomorrow"), "deliverAfterMs": 86_400_000})
	producer.Send(map[string]any{"payload": []byte("soon"), "deliverAt": due.UnixMilli()})
	producer.Send(map[string]any{"payload": []byte("now")})
	for delivery := consumer.Next(); ; delivery = consumer.Next() { // On a slow machine, soon is due already.
		if string(delivery.Payload) == "now" {
			consumer.Ack(delivery)
			break
		}
	}
	r.awaitBacklog(topic, "s", 2)

	r.Restart()
	consumer = r.dial("consumer", path)
	require.Equal(t, []string{"soon"}, consumer.Take(1))
	require.False(t, time.Now().Before(due))
	consumer.Quiet()
	r.awaitBacklog(topic, "s", 1)
}

func TestANonDurableSubscriptionGoesWithItsLastConsumer(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 2)
	const path = "t/s?subscriptionMode=NonDurable&subscriptionType=Shared"
	gone := func() bool { return len(r.subscriptions(topic)) == 0 && len(r.PubSub.SubscriptionNames()) == 0 }
	first, second := r.dial("consumer", path), r.dial("consumer", path)
	require.Contains(t, r.refusal(http.StatusConflict, "consumer", "t/s?subscriptionType=Shared"), "NonDurable")
	first.Close()
	r.Publish(topic, "a")
	require.Equal(t, []string{"a"}, second.Take(1))
	second.Close()
	pulsubtest.Eventually(t, "it is gone", gone)

	for range 10 {
		r.dial("consumer", path).Close()
	}
	r.dial("consumer", path)
	r.Restart()
	pulsubtest.Eventually(t, "it is gone after a restart", gone)
}

func TestAMessageStaysUntilItsDeadLetterIsDurable(t *testing.T) {
	r := start(t)
	topic, graves := r.CreateTopic("t", 0), r.CreateTopic("graves", 0, "s")
	consumer := r.dial("consumer", "t/s?pullMode=true&maxRedeliverCount=1&negativeAckRedeliveryDelay=0&deadLetterTopic=graves")
	r.Publish(topic, "poison")
	refused := make(chan struct{}, 100)
	heal := r.PubSub.Faults().Intercept("Publish", func(context.Context, any) error {
		refused <- struct{}{}
		return status.Error(codes.PermissionDenied, "injected fault")
	})
	consumer.Send(`{"type":"permit","permitMessages":3}`)
	consumer.Nack(consumer.Next())
	consumer.Nack(consumer.Next())
	<-refused
	require.EqualValues(t, 1, r.Stats(topic).Subscriptions["s"].MsgBacklog)

	heal()
	require.Equal(t, "poison", r.Consume(graves+"/subscription/s", 1)[0].Payload)
	r.awaitBacklog(topic, "s", 0)
	r.Publish(topic, "next")
	require.Equal(t, []string{"next"}, consumer.Take(1), "a dead letter uses no permit")
}

func TestADeadLetterAtEveryLimitStillGetsItsOrigin(t *testing.T) {
	r := start(t)
	topic, graves := r.CreateTopic("t", 0), r.CreateTopic("graves", 0)
	full := pulsar.Message{Payload: []byte("poison"), Properties: map[string]string{}}
	for _, name := range pulsubtest.Numbered("A", translate.MaxProperties) {
		full.Properties[name] = "v"
	}
	r.Expect(http.StatusNoContent, http.MethodPost, graves+"/maxMessageSize", full.Size())
	consumer := r.dial("consumer", "t/s?maxRedeliverCount=1&negativeAckRedeliveryDelay=0&deadLetterTopic=graves")
	r.PublishMessages(topic, pulsubtest.Message{Payload: "poison", Properties: full.Properties})
	consumer.Nack(consumer.Next())
	consumer.Nack(consumer.Next())
	letter := r.dial("reader", "graves?messageId=earliest").Next().Properties
	require.Subset(t, letter, full.Properties)
	require.Subset(t, letter, map[string]string{"REAL_TOPIC": "persistent://public/default/t", "REAL_SUBSCRIPTION": "s"})
}

func TestADeadLetterAboveItsTopicsLimitHoldsUpNoOther(t *testing.T) {
	r := start(t)
	topic, graves := r.CreateTopic("t", 0), r.CreateTopic("graves", 0, "s")
	r.Expect(http.StatusNoContent, http.MethodPost, graves+"/maxMessageSize", "5")
	consumer := r.dial("consumer", "t/s?maxRedeliverCount=1&negativeAckRedeliveryDelay=0&deadLetterTopic=graves")
	r.Publish(topic, "a", "too large", "b", "c")
	for range 8 {
		consumer.Nack(consumer.Next())
	}
	require.Len(t, r.Consume(graves+"/subscription/s", 3), 3)
	r.awaitBacklog(topic, "s", 1)
}

func TestABadCommandClosesTheSocketWithTheReason(t *testing.T) {
	r := start(t)
	for frame, want := range map[string]string{
		`nope`: "not valid", `{}`: "messageId is not a message id", `{"messageId":5}`: "number for messageId", `{"type":"permit"}`: "permitMessages",
	} {
		consumer := r.dial("consumer", "t/s?subscriptionType=Shared")
		consumer.Send(frame)
		require.Contains(t, consumer.Closed(websocket.StatusInvalidFramePayloadData), want)
	}
	r.dial("consumer", "t/s?subscriptionType=Shared")
	consumer := r.dial("consumer", "t/s?subscriptionType=Shared")
	consumer.Send(`{"type":"unsubscribe"}`)
	require.Contains(t, consumer.Closed(websocket.StatusPolicyViolation), "active connected consumers")
}
