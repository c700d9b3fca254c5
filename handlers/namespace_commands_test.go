package handlers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

func TestCommandsOnANamespaceReachTheTopicsOfEveryReplica(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, func(o *server.Options) { o.AllowForcedDeletes = true })
	other := srv.Replica()
	here, there := srv.CreateTopic("here", 0, "a", "b"), other.CreateTopic("there", 2, "a", "b")
	srv.CreateTopic("unsubscribed", 0)
	srv.Publish(here, "1", "2")
	other.Publish(there, "1", "2")
	requireBacklogs := func(want map[string]int64) {
		t.Helper()
		for _, topic := range []string{here, there} {
			got := map[string]int64{}
			for name, subscription := range srv.Stats(topic).Subscriptions {
				got[name] = subscription.MsgBacklog
			}
			require.Equal(t, want, got, topic)
		}
	}
	ownerOfThere := func() string {
		var found struct{ HTTPURL string }
		srv.JSON("GET", "/lookup/v2/topic/persistent/public/default/there-partition-1", nil, &found)
		return found.HTTPURL
	}
	var brokers []string
	srv.JSON("GET", "/admin/v2/brokers/standalone", nil, &brokers)
	require.ElementsMatch(t, []string{strings.TrimPrefix(srv.URL, "http://"), strings.TrimPrefix(other.URL, "http://")}, brokers)

	srv.Expect(204, "POST", defaultNamespace+"/clearBacklog/a", nil)
	requireBacklogs(map[string]int64{"a": 0, "b": 2})
	srv.Expect(204, "POST", defaultNamespace+"/unsubscribe/a", nil)
	requireBacklogs(map[string]int64{"b": 2})
	srv.Expect(204, "POST", defaultNamespace+"/clearBacklog", nil)
	requireBacklogs(map[string]int64{"b": 0})
	require.Equal(t, other.URL, ownerOfThere())
	srv.Expect(204, "PUT", defaultNamespace+"/unload", nil)
	require.Equal(t, srv.URL, ownerOfThere())
	srv.Expect(404, "POST", defaultNamespace+"-not/clearBacklog", nil)

	received := other.StartReceive(there + "/subscription/b")
	require.Contains(t, srv.Expect(412, "POST", defaultNamespace+"/unsubscribe/b", nil).Reason(), "there: Subscription has active connected consumers")
	srv.Expect(409, "DELETE", "/admin/v2/tenants/public", nil)
	srv.Expect(204, "DELETE", "/admin/v2/tenants/public?force=true", nil)
	received()
	other.Expect(404, "GET", "/admin/v2/tenants/public", nil)
	other.Expect(404, "DELETE", defaultNamespace+"?force=true", nil)
	require.Empty(t, srv.PubSub.TopicNames())
}

func TestSocketsAndPeeksCreateOnlyWhatThePoliciesAllow(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	connects := func(kind, name string) bool {
		socket, _ := sockettest.Try(t, "ws"+strings.TrimPrefix(srv.URL, "http")+"/ws/v2/"+kind+"/persistent/public/default/"+name, nil)
		return socket != nil
	}
	srv.Expect(204, "POST", defaultNamespace+"/autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":3}`)
	require.True(t, connects("producer", "orders"))
	require.Equal(t, 3, srv.Partitions(pulsubtest.Namespace+"/orders"))
	srv.Expect(200, "GET", pulsubtest.Namespace+"/asked/partitions?checkAllowAutoCreation=true", nil)
	require.Equal(t, 3, srv.Partitions(pulsubtest.Namespace+"/asked"))

	srv.Expect(204, "POST", defaultNamespace+"/autoTopicCreation", `{"allowAutoTopicCreation":false}`)
	srv.Expect(204, "POST", defaultNamespace+"/autoSubscriptionCreation", `{"allowAutoSubscriptionCreation":false}`)
	topic := srv.CreateTopic("audit", 0, "billing")
	require.False(t, connects("producer", "ordres"))
	require.False(t, connects("consumer", "ordres/billing"))
	require.False(t, connects("consumer", "audit/biling"))
	require.True(t, connects("consumer", "audit/billing"))
	require.Contains(t, srv.Expect(404, "GET", topic+"/subscription/biling/position/1", nil).Reason(), "Subscription biling not found")
	require.JSONEq(t, `["billing"]`, srv.Expect(200, "GET", topic+"/subscriptions", nil).Body)
	require.Len(t, srv.PubSub.TopicNames(), 7)
}

func TestLimitsOnTopicsAndSubscriptionsHoldUnderConcurrentCreates(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	replicas := []*pulsubtest.Server{srv, srv.Replica()}
	srv.Expect(204, "POST", defaultNamespace+"/maxTopicsPerNamespace", 5)
	srv.Expect(204, "POST", defaultNamespace+"/maxSubscriptionsPerTopic", 3)
	topic := srv.CreateTopic("orders", 2)
	for _, prefix := range []string{pulsubtest.Namespace + "/t", topic + "/subscription/s"} {
		var waits []func() pulsubtest.Reply
		for i, path := range pulsubtest.Numbered(prefix, 6) {
			waits = append(waits, replicas[i%2].Go("PUT", path, nil))
		}
		statuses := map[int]int{}
		for _, wait := range waits {
			statuses[wait().Status]++
		}
		require.Equal(t, map[int]int{204: 3, 412: 3}, statuses, prefix)
	}
	require.Equal(t, "Exceed maximum number of topics in namespace.", srv.Expect(412, "POST", topic+"/partitions", 3).Reason())
	srv.Expect(204, "DELETE", topic+"-partition-1", nil)
	replicas[1].Expect(204, "PUT", pulsubtest.Namespace+"/in-its-place", nil)
	srv.Expect(412, "PUT", pulsubtest.Namespace+"/one-more", nil)
}

func TestCreateMissedPartitionsBringsBackADeletedOneWithItsSubscriptions(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 2, "billing")
	srv.Expect(204, "DELETE", topic+"-partition-0", nil)
	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	srv.Publish(topic+"-partition-0", "back")
	require.Equal(t, []string{"back"}, pulsubtest.Payloads(srv.Consume(topic+"/subscription/billing", 1)))
	srv.Expect(404, "POST", srv.CreateTopic("plain", 0)+"/createMissedPartitions", nil)
}

// This test is not parallel, since it counts what the whole process allocates.
func TestFiftyConcurrentListsOfTenThousandTopicsAreCompleteAndCheap(t *testing.T) {
	const topics, lists = 10_000, 50
	first := pulsubtest.Start(t)
	first.CreateTopic("t0", 0)
	first.Shutdown()
	copyFirstTopic(t, first.DatabaseURL, topics-1)
	srv := first.Replica()
	var calls atomic.Int64
	srv.PubSub.Faults().Intercept("", func(context.Context, any) error { calls.Add(1); return nil })

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var group errgroup.Group
	sums := make([]uint32, lists)
	for i := range sums {
		group.Go(func() (err error) {
			sums[i], err = checksumOf(t.Context(), srv.URL+pulsubtest.Namespace)
			return err
		})
	}
	require.NoError(t, group.Wait())
	runtime.ReadMemStats(&after)

	whole := []byte(srv.Expect(200, "GET", pulsubtest.Namespace, nil).Body)
	var names []string
	require.NoError(t, json.Unmarshal(whole, &names))
	require.Len(t, names, topics)
	for _, sum := range sums {
		require.Equal(t, crc32.ChecksumIEEE(whole), sum)
	}
	require.Less(t, int(after.TotalAlloc-before.TotalAlloc), lists*len(whole), "the lists must share one rendering")
	require.Zero(t, calls.Load())
	srv.CreateTopic("one-more", 0)
	require.NotZero(t, calls.Load(), "calls to Google are being counted")
}

// copyFirstTopic makes in one statement what would take minutes through the API.
func copyFirstTopic(t *testing.T, databaseURL string, copies int) {
	db, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close(t.Context())) }()
	_, err = db.Exec(t.Context(), `
		WITH added AS (
			INSERT INTO topics (namespace_id, name, partition_count, placement, properties, revision)
			SELECT namespace_id, name || '-' || n, 0, placement, properties, revision FROM topics, generate_series(1, $1::int) n RETURNING id)
		INSERT INTO partitions (topic_id, retention_seconds, index, resource)
		SELECT added.id, retention_seconds, index, resource || '-' || added.id FROM added, partitions`, copies)
	require.NoError(t, err)
}

func checksumOf(ctx context.Context, url string) (uint32, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, fmt.Errorf("list: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, response.Body)
	return sum.Sum32(), err
}
