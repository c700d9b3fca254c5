package handlers_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
)

// endlessDelay is a batchDelayMs that no test waits out.
const endlessDelay = 600_000

func TestAPublishWorkerAnswersForEachMessageInOrder(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.create("orders")
		w.putPublisher(settings{"errorTopic": w.create("errors")})

		reply := w.Expect(http.StatusOK, http.MethodPost, workerPath+"/messages", `{"messages":[
			{"payload":"one","key":"k","properties":{"colour":"red"}},
			{"payload":"bad","properties":{"count":1}},
			{"payloadBase64":"dHdv","key":"k"}]}`)
		stored := w.read("orders", 2)
		failure := `{"attributes":{"msg.KeyError":true,"originalMessage":{"payload":"bad","properties":{"count":1}}},
			"body":"The property \"count\" is not a string, and Pub/Sub takes only strings"}`
		require.JSONEq(t, fmt.Sprintf(`{"results":[{"attributes":{"msg.MessageID":%q}},%s,{"attributes":{"msg.MessageID":%q}}]}`,
			stored[0].MessageID, failure, stored[1].MessageID), reply.Body)
		require.Equal(t, []string{"one", "two"}, pulsubtest.Payloads(stored))
		require.Equal(t, "k", stored[0].Key)
		require.Equal(t, map[string]string{"colour": "red"}, stored[0].Properties)
		require.JSONEq(t, failure, w.read("errors", 1)[0].Payload)

		status := w.status()
		require.Equal(t, workers.Running, status.State, "failOnError is off")
		require.Contains(t, status.LastError, "not a string")
		require.Equal(t, [2]int64{2, 1}, [2]int64{status.Counters.Published, status.Counters.Failed})
		require.JSONEq(t, `{"results":[]}`, w.Expect(http.StatusOK, http.MethodPost, workerPath+"/messages", `{"messages":[]}`).Body)
	})
}

func TestAMessagesEncodingIsRecordedAndRestored(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.create("orders")
		w.putPublisher(nil)
		w.feed(settings{"payload": "a,b", "encoding": "csv"})

		w.putConsumer(nil)
		var batch struct {
			Messages []struct {
				Encoding   string
				Properties map[string]string
			}
		}
		w.JSON(http.MethodPost, workerPath+"/receive", nil, &batch)
		require.Equal(t, "csv", batch.Messages[0].Encoding)
		require.Equal(t, "csv", batch.Messages[0].Properties["message.encoding"])
	})
}

func TestCreateTopicAndSubscriptionToCreate(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.putPublisher(settings{"createTopic": false})
		require.True(t, w.feed(settings{"payload": "lost"})[0].Attributes.KeyError)
		require.False(t, w.exists("orders"))

		w.putPublisher(settings{"subscriptionToCreate": "orders-sub"})
		require.True(t, w.exists("orders"))
		w.feedAll("kept")
		require.Equal(t, []string{"kept"}, w.readPayloads("orders", 1))
	})
}

func TestTheTopicPropertyOverridesStaysAndCreatesNothing(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		other := w.create("other")
		w.putPublisher(nil)
		results := w.feed(
			settings{"payload": "aside", "properties": settings{"gcp.pubsub.topicName": other}},
			settings{"payload": "nowhere", "properties": settings{"gcp.pubsub.topicName": w.name("missing")}})
		require.True(t, results[1].Attributes.KeyError)
		require.False(t, w.exists("missing"))
		stored := w.read("other", 1)[0]
		require.Equal(t, results[0].Attributes.ID, stored.MessageID)
		require.Equal(t, other, stored.Properties["gcp.pubsub.topicName"])

		w.put(settings{"kind": "publish", "failOnError": false}, nil)
		require.False(t, w.feed(settings{"payload": "named", "properties": settings{"gcp.pubsub.topicName": other}})[0].Attributes.KeyError)
		require.True(t, w.feed(settings{"payload": "unnamed"})[0].Attributes.KeyError)
		w.requireFailed("has no topic")
	})
}

func TestFailOnErrorKeepsAWorkerDownUntilItIsStarted(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.create("orders")
		w.putPublisher(settings{"failOnError": true})
		require.True(t, w.feed(settings{"payload": "bad", "properties": settings{"flag": true}})[0].Attributes.KeyError)
		w.requireFailed("not a string")
		w.Restart()
		w.requireFailed("not a string")

		w.command("start")
		require.Empty(t, w.status().LastError)
		w.feedAll("good")
		require.Equal(t, []string{"good"}, w.readPayloads("orders", 1))
	})
}

func TestCallersWaitAtMaxOutstanding(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.create("orders")
		w.putPublisher(settings{"maxOutstanding": 3, "batchCount": 2})
		resume := stallCalls(w.Server, "Publish")
		first, second := pulsubtest.Numbered("a", 10), pulsubtest.Numbered("b", 10)
		waitFirst, waitSecond := w.startFeed(first...), w.startFeed(second...)
		w.awaitStatus("the worker is full", func(s workers.Status) bool { return s.Counters.Outstanding > 0 })
		require.EqualValues(t, 3, w.status().Counters.Outstanding)

		resume()
		waitFirst()
		waitSecond()
		require.ElementsMatch(t, append(first, second...), w.readPayloads("orders", 20))
	})
}

func TestPublishTimeoutFailsAMessageAndUnderFailOnErrorTheWorker(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.putPublisher(settings{"publishTimeoutSeconds": 1, "failOnError": true})
		defer stallCalls(w.Server, "Publish")()
		result := w.feed(settings{"payload": "slow"})[0]
		require.Contains(t, result.Body, "timed out after 1 s")
		require.Contains(t, string(result.Attributes.Original), `"slow"`)
		w.requireFailed("timed out")
	})
}

func TestABatchLeavesAtItsCountItsSizeOrItsDelay(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		sizes := recordCalls(w, "Publish", func(r *pubsubpb.PublishRequest) int { return len(r.GetMessages()) })
		for _, condition := range []settings{
			{"batchCount": 3, "batchDelayMs": endlessDelay, "publishTimeoutSeconds": -1},
			{"batchBytes": 30, "batchDelayMs": endlessDelay, "publishTimeoutSeconds": -1},
			{"command": "-BC 3 -bs 1000 -BatchDelay 600000 -CT"},
		} {
			w.putPublisher(condition)
			early := w.startFeed("ten bytes.", "ten bytes.")
			w.awaitStatus("two wait", func(s workers.Status) bool { return s.Counters.Outstanding == 2 })
			w.feedAll("ten bytes.")
			early()
		}
		require.Equal(t, []int{3, 3, 3}, sizes.all())

		w.putPublisher(settings{"batchDelayMs": 200})
		began := time.Now()
		w.feedAll("alone")
		require.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
	})
}

func TestAFailedPublishIsRetriedSoOftenAndSoFarApart(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.putPublisher(settings{"retryAttempts": 2, "retryDelayMs": 150})
		// A Pulsar topic's owner rides out an outage by itself for a while, but passes a refusal on at once.
		fault := map[bool]codes.Code{true: codes.Unavailable, false: codes.PermissionDenied}[w.isGoogle]
		heal := w.PubSub.Faults().Intercept("Publish", func(context.Context, any) error { return status.Error(fault, "injected fault") })
		began := time.Now()
		require.Contains(t, w.feed(settings{"payload": "doomed"})[0].Body, "injected fault")
		require.GreaterOrEqual(t, time.Since(began), 300*time.Millisecond)
		require.EqualValues(t, 2, w.status().Counters.Retries)

		heal()
		w.PubSub.Faults().FailNext("Publish", fault)
		w.feedAll("second time lucky")
		require.EqualValues(t, 3, w.status().Counters.Retries)
	})
}

func TestAWorkerRoutesKeysAsTheRESTProducerDoesAndFollowsAGrow(t *testing.T) {
	w := newWorkerRig(t, false)
	topic := w.CreateTopic("orders", 2)
	partitions := func(ids []string) (all []int) {
		for _, id := range ids {
			all = append(all, pulsubtest.ParseID(t, id).Partition)
		}
		return all
	}
	keyed := make([]settings, 16)
	for i := range keyed {
		keyed[i] = settings{"payload": "p", "key": fmt.Sprint("key", i)}
	}
	route := func(scheme string) []int {
		var direct pulsubtest.Published
		w.JSON(http.MethodPost, topic+"/messages?hashingScheme="+scheme, settings{"messages": keyed}, &direct)
		var expected, actual []string
		for i, result := range w.feed(keyed...) {
			expected, actual = append(expected, direct.Results[i].MessageID), append(actual, result.Attributes.ID)
		}
		require.Equal(t, partitions(expected), partitions(actual))
		return partitions(actual)
	}
	w.putPublisher(nil)
	byDefault := route("JavaStringHash")
	w.putPublisher(settings{"hashingScheme": "Murmur3_32Hash"})
	require.NotEqual(t, byDefault, route("Murmur3_32Hash"))

	w.Expect(http.StatusNoContent, http.MethodPost, topic+"/partitions", 4)
	require.Subset(t, route("Murmur3_32Hash"), []int{2, 3})
}

func TestALogicalMessageIsPublishedAsItsPartsOrNotAtAll(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.create("orders")
		w.putPublisher(settings{"command": "-LMM"})
		frame := []byte("\x00\x00\x00\x0b" + "\x00\x00\x00\x01a" + "\x00\x00\x00\x02bc")
		for _, bad := range [][]byte{frame[:len(frame)-1], []byte("\x7f\xff\xff\xff"), []byte("\x00\x00\x00\x05\x00\x00\x00\x09a")} {
			refused := w.Expect(http.StatusBadRequest, http.MethodPost, workerPath+"/messages",
				settings{"messages": []settings{{"payloadBase64": frame}, {"payloadBase64": bad}}})
			require.Contains(t, refused.Reason(), "message 2; none was published")
		}
		require.Zero(t, w.status().Counters.Published)

		require.Len(t, w.feed(settings{"payloadBase64": frame, "key": "k"}), 2)
		require.Equal(t, "a bc", strings.Join(w.readPayloads("orders", 2), " "))
	})
}

func TestCallersOfAWorkerKeepTheirOwnSequenceIDs(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0, "sub")
	srv.Expect(http.StatusNoContent, http.MethodPost, topic+"/deduplicationEnabled", "true")
	srv.Publish(topic, "owned here")
	want := []string{"owned here"}
	// The second worker's messages pass from replica to replica.
	for name, host := range map[string]*pulsubtest.Server{"near": srv, "far": srv.Replica()} {
		worker := "/pulsub/v1/workers/public/" + name
		host.Expect(http.StatusNoContent, http.MethodPut, worker, settings{"kind": "publish", "topic": "persistent://public/default/orders", "batchDelayMs": 50})
		for range 2 {
			var callers sync.WaitGroup // They come within one batch's delay.
			for _, producer := range []string{"", name, name + "-b"} {
				callers.Go(func() {
					assert.Equal(t, http.StatusOK, host.Do(http.MethodPost, worker+"/messages", sequenced(producer, 1)).Status)
				})
			}
			callers.Wait()
		}
		require.Equal(t, []int{1}, duplicatesAmong(t, srv.Client, topic, name, 1), "a name has one series, whichever way it comes in")
		want = append(want, "1", "1", name+"1", name+"-b1")
	}
	require.EqualValues(t, len(want), srv.Stats(topic).MsgInCounter)
	require.ElementsMatch(t, want, pulsubtest.Payloads(srv.Consume(topic+"/subscription/sub", len(want))))
}

func TestAWorkerSaysThatAGoogleTopicKeepsNoProducerName(t *testing.T) {
	w := newWorkerRig(t, true)
	w.create("orders")
	w.putPublisher(nil)
	reply := w.Expect(http.StatusOK, http.MethodPost, workerPath+"/messages", settings{"producerName": "p", "messages": []settings{{"payload": "x"}}})
	require.Contains(t, reply.Header.Get("Warning"), "producerName has no effect")
}
