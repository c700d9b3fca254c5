package handlers_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
)

func (w *workerRig) list() (all []workers.Worker) {
	w.t.Helper()
	w.JSON(http.MethodGet, workersPath, nil, &all)
	return all
}

func TestAWorkersLife(t *testing.T) {
	w := newWorkerRig(t, false)
	require.JSONEq(t, `[]`, w.Expect(http.StatusOK, http.MethodGet, workersPath, nil).Body)
	w.putPublisher(nil)
	w.feedAll("a")
	worker := w.get()
	require.JSONEq(t, `{"kind":"publish","topic":"persistent://public/default/orders","createTopic":true,"failOnError":false,
		"maxOutstanding":1000,"publishTimeoutSeconds":60,"batchCount":100,"batchBytes":1000000,"batchDelayMs":10,
		"hashingScheme":"JavaStringHash","logicalMessageMode":false,"retryDelayMs":1000,"retryAttempts":5}`, string(worker.Spec))
	worker.Name = "w"
	require.Equal(t, []workers.Worker{worker}, w.list())
	require.Contains(t, w.Expect(http.StatusConflict, http.MethodPost, workerPath+"/receive", nil).Reason(), "kind publish")

	w.command("stop")
	w.command("stop")
	w.Restart()
	require.Equal(t, workers.Stopped, w.status().State)
	require.Contains(t, w.Expect(http.StatusConflict, http.MethodPost, workerPath+"/messages", publishBody("b")).Reason(), "stopped")
	w.command("start")
	w.feedAll("b")
	w.Restart()
	w.awaitStatus("the worker is back", func(s workers.Status) bool { return s.State == workers.Running && s.Replica == w.URL })
	w.feedAll("c")
	require.EqualValues(t, 3, w.status().Counters.Published)

	w.Expect(http.StatusNoContent, http.MethodDelete, workerPath, nil)
	for _, call := range []string{"GET ", "DELETE ", "POST /start", "POST /stop", "POST /receive"} {
		method, verb, _ := strings.Cut(call, " ")
		w.Expect(http.StatusNotFound, method, workerPath+verb, nil)
	}
	require.True(t, w.exists("orders"))
}

func TestACommandStringBringsTheAdaptersDefaults(t *testing.T) {
	w := newWorkerRig(t, true)
	w.put(settings{"kind": "publish", "command": "-tp 'orders' -CREATETOPIC -pt 5"}, nil)
	require.JSONEq(t, `{"kind":"publish","topic":"orders","createTopic":true,"failOnError":false,"maxOutstanding":1000,
		"publishTimeoutSeconds":5,"batchCount":1,"batchBytes":1,"batchDelayMs":1,"hashingScheme":"JavaStringHash",
		"logicalMessageMode":false,"retryDelayMs":1000,"retryAttempts":5}`, string(w.get().Spec))
	w.put(settings{"kind": "consume", "command": "-S orders-sub"}, nil)
	require.JSONEq(t, `{"kind":"consume","subscription":"orders-sub","createSubscription":false,"subscriptionDeadlineSeconds":10,
		"acknowledge":"never","messageDeadlineSeconds":-1,"pollCount":1,"limit":1,"timeoutSeconds":"S","logicalMessageMode":false,
		"logicalMessageCount":1,"logicalMessageBytes":0,"retryDelayMs":1000,"retryAttempts":5}`, string(w.get().Spec))
}

func TestABadWorkerIsRefusedByNameAndNotStored(t *testing.T) {
	w := newWorkerRig(t, true)
	for spec, cause := range map[string]string{
		``:                                     "not JSON",
		`{"kind":"publish","topik":"orders"}`:  "topik",
		`{"kind":"publish","limit":1}`:         "limit",
		`{"kind":"publish","batchCount":1000}`: "maxOutstanding",

		`{"kind":"publish","topic":"orders","connection":"other"}`:    `connection "other"`,
		`{"kind":"publish","topic":"orders","project":"other"}`:       `project "other"`,
		`{"kind":"publish","topic":"projects/other/topics/orders"}`:   `project "other"`,
		`{"kind":"consume","subscription":"sub","webhook":"other"}`:   `webhook "other"`,
		`{"kind":"consume","subscription":"sub","webhook":"http://"}`: "not an address",
		`{"kind":"publish","command":"-TP orders -CF key.json"}`:      "-CF",
		`{"kind":"publish","command":"-TP orders -USER me"}`:          "-USER",
		`{"kind":"publish","command":"-TP orders -TV+ trace.log"}`:    "-TV",
	} {
		require.Contains(t, w.Expect(http.StatusBadRequest, http.MethodPut, workerPath, spec).Reason(), cause)
	}
	w.Expect(http.StatusNotFound, http.MethodPut, "/pulsub/v1/workers/nobody/w", `{"kind":"publish"}`)
	w.Expect(http.StatusNotFound, http.MethodGet, "/pulsub/v1/workers/nobody", nil)
	w.Expect(http.StatusPreconditionFailed, http.MethodPut, workersPath+"/two%20words", `{"kind":"publish"}`)
	w.Expect(http.StatusPreconditionFailed, http.MethodGet, "/pulsub/v1/workers/%00", nil)
	require.Zero(t, w.Rows("workers"))
}

func TestTheNumberOfWorkersIsBounded(t *testing.T) {
	w := newWorkerRig(t, true)
	conn, err := pgx.Connect(t.Context(), w.DatabaseURL)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	_, err = conn.Exec(t.Context(), `INSERT INTO pulsub.workers (tenant, name, spec, wanted)
		SELECT 'public', n::text, '{"kind":"publish"}', false FROM generate_series(2, $1) n`, workers.MaxWorkers)
	require.NoError(t, err)

	w.putPublisher(nil)
	require.Contains(t, w.Expect(http.StatusPreconditionFailed, http.MethodPut, workersPath+"/more", `{"kind":"publish"}`).Reason(), "limit of 1000")
	w.putPublisher(settings{"batchCount": 5})
}

func TestATenantNeverGoesWithoutItsWorkers(t *testing.T) {
	w := newWorkerRig(t, true)
	other := w.Replica()
	for round := range 10 {
		tenant := fmt.Sprint("t", round, strings.Repeat("x", 1000))
		worker := "/pulsub/v1/workers/" + tenant + "/" + strings.Repeat("w", 1024)
		w.Expect(http.StatusNoContent, http.MethodPut, "/admin/v2/tenants/"+tenant, `{"allowedClusters":["standalone"]}`)
		put := w.Go(http.MethodPut, worker, `{"kind":"publish"}`)
		if round == 0 {
			put()
		}
		deleted := other.Do(http.MethodDelete, "/admin/v2/tenants/"+tenant, nil)
		if put().Status == http.StatusNotFound {
			require.Equal(t, http.StatusNoContent, deleted.Status)
			continue
		}
		require.Contains(t, deleted.Reason(), "still has workers")
		other.Expect(http.StatusNoContent, http.MethodDelete, worker, nil)
		other.Expect(http.StatusNoContent, http.MethodDelete, "/admin/v2/tenants/"+tenant, nil)
	}
	require.Zero(t, w.Rows("workers"))
}

func TestOnlyAChangedSpecRestartsAWorker(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		w.create("orders", "a", "b")
		w.putConsumer(settings{"acknowledge": "transactional", "messageDeadlineSeconds": 600})
		batch := w.receive("")
		w.Expect(http.StatusNoContent, http.MethodPut, workerPath, string(w.get().Spec))
		w.command("start")
		w.settle("commit", batch.Receipt)

		batch = w.receive("")
		w.putConsumer(settings{"acknowledge": "immediate"})
		require.Equal(t, http.StatusConflict, w.Settle("commit", workerPath, batch.Receipt).Status)
		require.Equal(t, joined(batch), joined(w.receive("")), "what the worker held is given back at once")
	})
}

func TestAStartThatFailsForAPassingReasonIsRetried(t *testing.T) {
	w := newWorkerRig(t, true)
	heal := w.PubSub.Faults().Intercept("CreateTopic", func(context.Context, any) error { return status.Error(codes.Unavailable, "injected fault") })
	w.putPublisher(nil)
	require.Equal(t, workers.Running, w.status().State)
	require.Contains(t, w.status().LastError, "injected fault")
	require.Contains(t, w.Expect(http.StatusServiceUnavailable, http.MethodPost, workerPath+"/messages", publishBody("a")).Reason(), "injected fault")

	heal()
	w.awaitStatus("the worker has started", func(s workers.Status) bool { return s.LastError == "" })
	w.feedAll("a")
}

func TestAnIdleWorkerShowsInItsTopicsStats(t *testing.T) {
	w := newWorkerRig(t, false)
	source, target := w.CreateTopic("orders", 2, "orders-sub"), w.CreateTopic("copy", 0, "copy-sub")
	w.Publish(target, "first") // This replica now owns the target, and the worker runs on the other.
	other := w.at(w.Replica())
	shown := func(publisherOf string, consumes bool) func() bool {
		return func() bool {
			publishes := func(topic string) bool {
				return slices.ContainsFunc(w.Stats(topic).Publishers, func(p stats.Publisher) bool { return p.ProducerName == "w" })
			}
			consumers := w.Stats(source).Subscriptions["orders-sub"].Consumers
			return publishes(publisherOf) && consumes == slices.ContainsFunc(consumers, func(c stats.Consumer) bool { return c.ConsumerName == "w" })
		}
	}
	other.putPublisher(nil)
	pulsubtest.Eventually(t, "the publisher shows", shown(source, false))
	other.putConsumer(settings{"targetTopic": w.name("copy")})
	pulsubtest.Eventually(t, "the consumer shows on both topics", shown(target, true))

	w.Expect(http.StatusNoContent, http.MethodPost, source+"/partitions", 3)
	w.Publish(source+"-partition-2", "grown")
	require.Equal(t, []string{"first", "grown"}, w.readPayloads("copy", 2))
}

func TestAnyReplicaServesAWorkerThatRunsOnOne(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		other := w.at(w.Replica())
		w.create("orders")
		w.putPublisher(nil)
		other.feedAll("a", "b")
		require.Equal(t, w.URL, other.status().Replica)
		require.EqualValues(t, 2, other.status().Counters.Published)
		pulsubtest.Eventually(t, "the other replica's list is current", func() bool { return other.list()[0].Status == w.status() })

		other.putConsumer(settings{"acknowledge": "transactional"})
		other.settle("commit", other.receive("").Receipt)
		other.command("stop")
		require.Equal(t, workers.Stopped, w.status().State)
		other.command("start")
		require.Equal(t, other.URL, w.status().Replica)
		require.Equal(t, "b", joined(w.receive("")))
		w.Expect(http.StatusNoContent, http.MethodDelete, workerPath, nil)
		other.Expect(http.StatusNotFound, http.MethodPost, workerPath+"/receive", nil)
	})
}

func TestConcurrentCommandsOnTwoReplicasLeaveOneWorker(t *testing.T) {
	w := newWorkerRig(t, true)
	replicas := []*workerRig{w, w.at(w.Replica())}
	var puts []func() pulsubtest.Reply
	for i := range 10 {
		puts = append(puts, replicas[i%2].Go(http.MethodPut, workerPath, settings{"kind": "publish", "topic": "orders", "batchCount": i + 1}))
	}
	require.Equal(t, map[int]int{http.StatusNoContent: 10}, countStatuses(puts))
	replicas[0].feedAll("a")
	replicas[1].feedAll("b")
	require.Equal(t, replicas[0].get(), replicas[1].get())
	require.EqualValues(t, 2, w.status().Counters.Published)
}

func TestShutdownEndsWaitingCallsAndHandsTheWorkerOver(t *testing.T) {
	onBothKindsOfTopic(t, func(t *testing.T, w *workerRig) {
		other := w.at(w.Replica())
		w.create("orders", "a")
		w.putConsumer(settings{"acknowledge": "transactional", "limit": 2, "messageDeadlineSeconds": 600})
		waiting := w.Go(http.MethodPost, workerPath+"/receive", nil)
		w.awaitStatus("the receive holds one and waits", func(s workers.Status) bool { return s.Counters.Outstanding == 1 })

		w.Shutdown()
		require.Equal(t, http.StatusServiceUnavailable, waiting().Status)
		other.awaitStatus("the other replica runs it", func(s workers.Status) bool { return s.Replica == other.URL })
		require.Equal(t, "a", joined(other.receive("max=1")))
		require.EqualValues(t, 2, other.status().Counters.Received)
	})
}

func TestAWorkerStopsWithItsReplicasSession(t *testing.T) {
	w := newWorkerRig(t, true)
	link, url := pulsubtest.NewDatabaseLink(t, w.DatabaseURL)
	cutOff := w.at(w.Replica(func(o *server.Options) { o.DatabaseURL = url }))
	w.create("orders", "a")
	cutOff.putConsumer(settings{"acknowledge": "transactional", "limit": 2})
	waiting := cutOff.Go(http.MethodPost, workerPath+"/receive", nil)
	w.awaitStatus("the receive holds one and waits", func(s workers.Status) bool { return s.Counters.Outstanding == 1 })

	link.Cut()
	require.Equal(t, http.StatusServiceUnavailable, waiting().Status)
	// Until its own next heartbeat, the other replica may still pass requests on to this one.
	pulsubtest.Eventually(t, "the loss is seen", func() bool {
		live, err := w.Self.LiveURLs(t.Context())
		require.NoError(t, err)
		return len(live) == 1 && !w.Self.HasSuccessor()
	})
	batch := w.receive("max=1")
	require.Equal(t, "a", joined(batch))
	w.settle("commit", batch.Receipt)

	link.Restore()
	pulsubtest.Eventually(t, "the replica is back", func() bool { return cutOff.Do(http.MethodGet, workerPath, nil).Status == http.StatusOK })
	require.Equal(t, w.URL, cutOff.status().Replica)
	w.command("stop")
	require.EqualValues(t, 1, cutOff.status().Counters.Acknowledged)
}
