package handlers_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// rowVersions tells of every row that is written, even with the values that it had, or deleted.
func rowVersions(t *testing.T, conn *pgx.Conn, wanted func(table string) bool) map[string]string {
	t.Helper()
	rows, _ := conn.Query(t.Context(), `SELECT tablename::text FROM pg_tables WHERE schemaname = 'pulsub'`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	versions := map[string]string{}
	for _, table := range tables {
		if wanted(table) {
			var version string
			require.NoError(t, conn.QueryRow(t.Context(),
				`SELECT coalesce(string_agg(xmin::text, ' ' ORDER BY xmin::text), '') FROM `+pgx.Identifier{"pulsub", table}.Sanitize()).Scan(&version))
			versions[table] = version
		}
	}
	return versions
}

// requireWritesEnd waits for a time without writes that has three heartbeats, so that every background job has had its turn.
func requireWritesEnd(t *testing.T, srv *pulsubtest.Server, except ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), srv.DatabaseURL)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	counts := func(table string) bool { return table != "replicas" && !slices.Contains(except, table) }
	heartbeat := func() string {
		return rowVersions(t, conn, func(table string) bool { return table == "replicas" })["replicas"]
	}
	var before, after map[string]string
	// The first rounds may have the last writes.
	for range 4 {
		before = rowVersions(t, conn, counts)
		for range 3 {
			last := heartbeat()
			pulsubtest.Eventually(t, "a heartbeat", func() bool { return heartbeat() != last })
		}
		if after = rowVersions(t, conn, counts); maps.Equal(before, after) {
			break
		}
	}
	require.Equal(t, before, after)
}

func TestIdleTopicsHoldNoStreamsAndCauseNoWrites(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, func(o *server.Options) { o.Timing.Idle, o.FiguresEvery = 100*time.Millisecond, 200*time.Millisecond })
	var open atomic.Int64
	srv.PubSub.Faults().Intercept("StreamingPull", func(ctx context.Context, _ any) error {
		open.Add(1)
		context.AfterFunc(ctx, func() { open.Add(-1) })
		return nil
	})
	srv.Expect(http.StatusNoContent, http.MethodPost, "/admin/v2/namespaces/public/default/messageTTL", 3600)
	plain, wide := srv.CreateTopic("plain", 0, "s"), srv.CreateTopic("wide", 8, "s", "unread")
	hasStreams := func(count int64) func() bool {
		return func() bool {
			return open.Load() == count && scrape(t, srv).sum("pulsub_google_streams") == float64(count)
		}
	}

	waiting := srv.StartReceive(plain + "/subscription/s")
	pulsubtest.Eventually(t, "the consumer has its stream", hasStreams(1))
	srv.Publish(plain, "a")
	var batch pulsubtest.Batch
	require.NoError(t, json.Unmarshal([]byte(waiting().Body), &batch))
	require.Equal(t, http.StatusNoContent, srv.Settle("commit", plain+"/subscription/s", batch.Receipt).Status)
	srv.Publish(wide, pulsubtest.Numbered("m", 8)...)
	srv.Consume(wide+"/subscription/s", 8)
	pulsubtest.Eventually(t, "the streams end", hasStreams(0))
	// The history goes on until the traffic has left the rates, which a restart hastens.
	requireWritesEnd(t, srv, "history")
	srv.Restart()
	require.EqualValues(t, 1, srv.Stats(wide + "-partition-0").Subscriptions["unread"].MsgBacklog)
	requireWritesEnd(t, srv)
	require.Zero(t, open.Load())
}

func TestAWideChangesCallsOverlapAndHoldUpNoRead(t *testing.T) {
	t.Parallel()
	const width = 64
	srv := pulsubtest.Start(t)
	other, wide := srv.CreateTopic("other", 2, "s"), "/admin/v2/persistent/public/default/wide"
	for _, change := range []struct {
		method, path string
		body         any
		call         string
	}{
		{http.MethodPut, "/partitions", width, "CreateTopic"},
		{http.MethodPut, "/subscription/s", nil, "CreateSubscription"},
		{http.MethodPost, "/partitions", 2 * width, "CreateSubscription"},
		{http.MethodDelete, "/partitions", nil, "DeleteTopic"},
	} {
		var held atomic.Int64
		proceed := make(chan struct{})
		remove := srv.PubSub.Faults().Intercept(change.call, func(ctx context.Context, _ any) error {
			held.Add(1)
			defer held.Add(-1)
			select {
			case <-proceed:
			case <-ctx.Done():
			}
			return nil
		})
		reply := srv.Go(change.method, wide+change.path, change.body)
		pulsubtest.Eventually(t, "64 calls of "+change.call+" are in flight", func() bool { return held.Load() == width })
		for _, read := range []string{other + "/partitions", other + "/partitioned-stats", "/admin/v2/persistent/public/default"} {
			srv.Expect(http.StatusOK, http.MethodGet, read, nil)
		}
		require.EqualValues(t, width, held.Load(), "the reads did not wait for the calls")
		close(proceed)
		require.Equal(t, http.StatusNoContent, reply().Status)
		remove()
	}
}
