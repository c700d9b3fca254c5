package handlers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

var (
	promptMetrics = google.Switches{MetricsPeriod: time.Millisecond, MetricsLag: time.Millisecond}
	noMetrics     = google.Switches{NoMetrics: true, MetricsLag: time.Millisecond}
)

// directRig is the plain topic orders with the direct subscription d.
type directRig struct {
	*pulsubtest.Server
	google      googleClient
	t           *testing.T
	topic, path string
}

func startDirect(t *testing.T, metrics google.Switches, change ...func(*server.Options)) directRig {
	t.Helper()
	srv := pulsubtest.Start(t, change...)
	srv.PubSub.Faults().Set(metrics)
	topic := srv.CreateTopic("orders", 0)
	srv.CreateDirect(topic, "d")
	return directRig{srv, newGoogleClient(t, srv), t, topic, srv.Resources("orders")[0].Subscriptions["d"]}
}

// backlog reads what KEDA's scaler reads, and the age of its sample.
func (r directRig) backlog() (int64, string) {
	r.t.Helper()
	reply := r.Expect(200, "GET", r.topic+"/stats", nil)
	var figures stats.Topic
	require.NoError(r.t, json.Unmarshal([]byte(reply.Body), &figures))
	require.Contains(r.t, figures.Subscriptions, "d")
	return figures.Subscriptions["d"].MsgBacklog, reply.Header.Get("X-Pulsub-Backlog-Age")
}

// settlesAt waits for a sample that says so, and meanwhile allows no lower figure.
func (r directRig) settlesAt(want int64) {
	r.t.Helper()
	pulsubtest.Eventually(r.t, fmt.Sprint("the backlog is ", want), func() bool {
		backlog, age := r.backlog()
		require.GreaterOrEqual(r.t, backlog, want)
		return backlog == want && age != "unknown"
	})
}

func TestADirectBacklogFollowsGoogleAndIsNeverTooLow(t *testing.T) {
	t.Parallel()
	r := startDirect(t, noMetrics)
	sent := pulsubtest.Numbered("m", 10)
	r.Publish(r.topic, sent...)
	require.Equal(t, sent[:4], r.google.take(r.path, 4))
	backlog, age := r.backlog()
	require.Equal(t, []any{int64(10), "unknown"}, []any{backlog, age}, "the ledger's bound, before the first sample")

	r.PubSub.Faults().Set(promptMetrics)
	r.settlesAt(6)
	require.Equal(t, sent[4:], r.google.take(r.path, 6))
	r.settlesAt(0)

	r.PubSub.Faults().Set(noMetrics)
	r.Publish(r.topic, "x", "y")
	for range 2 {
		backlog, _ = r.backlog()
		require.EqualValues(t, 2, backlog)
		r.Restart()
	}
}

func TestASampleFromBeforeAResetDoesNotCount(t *testing.T) {
	t.Parallel()
	r := startDirect(t, promptMetrics)
	r.Publish(r.topic, "a")
	r.google.take(r.path, 1)
	since := time.Now().Add(time.Millisecond).UnixMilli()
	r.settlesAt(0)
	id := pulsubtest.ParseID(t, r.Publish(r.topic, "b", "c")[0])
	r.google.take(r.path, 2)
	r.settlesAt(0)

	r.PubSub.Faults().Set(noMetrics) // The samples of 0 are still served.
	var queries atomic.Int64
	r.PubSub.Faults().Intercept("ListTimeSeries", func(context.Context, any) error { queries.Add(1); return nil })
	r.Expect(204, "POST", fmt.Sprint(r.topic, "/subscription/d/resetcursor/", since), nil)
	for range 2 {
		queries.Store(0)
		pulsubtest.Eventually(t, "the old samples have been read", func() bool {
			backlog, age := r.backlog()
			require.Equal(t, []any{int64(2), "unknown"}, []any{backlog, age})
			return queries.Load() > 4
		})
		r.Restart()
	}
	require.Equal(t, []string{"b", "c"}, r.google.take(r.path, 2))

	r.Expect(204, "POST", r.topic+"/subscription/d/resetcursor", map[string]any{"ledgerId": id.Ledger, "entryId": id.Entry})
	require.Equal(t, []string{"b"}, r.google.take(r.path, 1))
	r.Expect(204, "PUT", r.topic+"/subscription/late",
		map[string]any{"ledgerId": id.Ledger, "entryId": id.Entry, "properties": map[string]string{"pulsub.kind": "direct"}})
	require.Equal(t, []string{"b"}, r.google.take(r.Resources("orders")[0].Subscriptions["late"], 1))
}

func TestClearingADirectBacklogSeeksAndAFailedSeekClearsNothing(t *testing.T) {
	t.Parallel()
	r := startDirect(t, noMetrics)
	for _, route := range [][2]string{{"POST", "/subscription/d/skip_all"}, {"DELETE", "/truncate"}} {
		r.Publish(r.topic, "old", "old")
		r.PubSub.Faults().FailNext("Seek", codes.PermissionDenied)
		require.GreaterOrEqual(t, r.Do(route[0], r.topic+route[1], nil).Status, 500)
		backlog, _ := r.backlog()
		require.GreaterOrEqual(t, backlog, int64(2))

		r.Expect(204, route[0], r.topic+route[1], nil)
		backlog, _ = r.backlog()
		require.Zero(t, backlog)
		r.Publish(r.topic, "new")
		require.Equal(t, []string{"new"}, r.google.take(r.path, 1))
	}
}

func TestStatsNeverWaitForMonitoringAndRefuseAnOldSample(t *testing.T) {
	t.Parallel()
	r := startDirect(t, promptMetrics, func(o *server.Options) { o.SampleLife = 2 * time.Second })
	r.settlesAt(0)
	resume := make(chan struct{})
	r.PubSub.Faults().Intercept("ListTimeSeries", func(ctx context.Context, _ any) error {
		select {
		case <-resume:
		case <-ctx.Done():
		}
		return nil
	})
	pulsubtest.Eventually(t, "stats are refused", func() bool {
		reply := r.Do("GET", r.topic+"/stats", nil)
		return reply.Status == 503 && strings.Contains(reply.Reason(), "Cloud Monitoring")
	})
	close(resume)
	pulsubtest.Eventually(t, "stats are back", func() bool { return r.Do("GET", r.topic+"/stats", nil).Status == 200 })
}

func TestADirectSubscriptionRefusesWhatNeedsItsAcknowledgements(t *testing.T) {
	t.Parallel()
	r := startDirect(t, noMetrics)
	r.Publish(r.topic, "a")
	d := r.topic + "/subscription/d"
	for _, reply := range []pulsubtest.Reply{
		r.Do("POST", d+"/receive", nil), r.Do("GET", d+"/position/1", nil), r.Do("POST", d+"/skip/1", nil),
		r.Do("POST", d+"/expireMessages/1", nil), r.Do("POST", d+"/expireMessages", `{"ledgerId":1,"entryId":1,"partitionIndex":-1}`),
		r.Do("POST", r.topic+"/all_subscription/expireMessages/1", nil),
	} {
		require.Equal(t, 412, reply.Status, reply.Reason())
		require.Contains(t, reply.Reason(), "d is direct")
	}
	_, handshake := sockettest.Try(t, r.URL+"/ws/v2/consumer/persistent/public/default/orders/d", nil)
	require.Equal(t, 412, handshake.Status)
	r.Expect(412, "PUT", r.topic+"/subscription/e?durable=false", `{"properties":{"pulsub.kind":"direct"}}`)
	require.Contains(t, r.Internals(r.topic).Cursors, "d")
	require.Equal(t, []string{"a"}, r.google.take(r.path, 1))
}

func TestTheNamespacesKindHoldsInEveryPartitionAfterAGrow(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.PubSub.Faults().Set(noMetrics)
	srv.Expect(204, "PUT", "/admin/v2/namespaces/public/default/property/pulsub.kind/direct", nil)
	topic := srv.CreateTopic("orders", 2, "d")
	srv.Expect(204, "POST", topic+"/partitions", 3)
	srv.Publish(topic, "a", "b", "c")
	require.EqualValues(t, 3, srv.Stats(topic).Subscriptions["d"].MsgBacklog)
	srv.Expect(412, "POST", topic+"-partition-2/subscription/d/receive", nil)
	newGoogleClient(t, srv).take(srv.Resources("orders")[2].Subscriptions["d"], 1)

	srv.Expect(204, "DELETE", topic+"-partition-0/subscription/d", nil)
	srv.Expect(409, "PUT", topic+"/subscription/d", `{"properties":{"pulsub.kind":"managed"}}`)
	srv.Expect(204, "DELETE", topic+"/subscription/d", nil)
	require.Empty(t, srv.Stats(topic).Subscriptions)
	require.Empty(t, srv.PubSub.SubscriptionNames())
}

func TestADirectSubscriptionHoldsTheLedgerOnlyWhileItMayNeedIt(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	r := startDirect(t, promptMetrics)
	entriesAfter := func(age time.Duration) int64 {
		require.NoError(t, r.Owner.ApplyRetention(t.Context(), time.Now().Add(age)))
		return r.Internals(r.topic).NumberOfEntries
	}
	r.Publish(r.topic, "read")
	r.google.take(r.path, 1)
	r.settlesAt(0)
	r.Publish(r.topic, "unread")
	require.EqualValues(t, 1, entriesAfter(8*day))
	r.PubSub.Faults().Set(noMetrics)
	require.Zero(t, entriesAfter(32*day))
}
