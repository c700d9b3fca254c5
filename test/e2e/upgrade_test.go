package e2e_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/front/framing"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// asLeftThreeHoursAgo makes the dump a database that its server left then, so that nothing has expired whenever the
// test runs, and the new one finds it in place and not restored.
const asLeftThreeHoursAgo = `
	DO $$
	DECLARE
		millis bigint := (SELECT (extract(epoch FROM now() - interval '3 hours') * 1000)::bigint - max(last_time) FROM pulsub.segments);
		dated record;
	BEGIN
		SET LOCAL search_path = pulsub;
		UPDATE continuity SET identity = database_identity();
		UPDATE segments SET first_time = first_time + millis, last_time = last_time + millis;
		UPDATE pulsub_local.batches SET published_at = published_at + millis * 1000;
		UPDATE pulsub_local.lite_batches SET published_at = published_at + millis * 1000;
		FOR dated IN SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'pulsub' AND udt_name = 'timestamptz'
			AND (table_name, column_name) <> ('topics', 'created_at') -- It is part of the lineage that a checkpoint holds.
		LOOP
			EXECUTE format('UPDATE %I SET %2$I = %2$I + $1 WHERE %2$I > ''epoch''', dated.table_name, dated.column_name) USING millis * interval '1 millisecond';
		END LOOP;
	END $$`

func queryColumn(t *testing.T, database, query string) []string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), database)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	rows, _ := conn.Query(t.Context(), query)
	column, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return column
}

// testdata/upgrade/make.sh shows what the release stored.
func TestWhatSchemaVersion11StoredOpensWhole(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	dump, err := os.ReadFile("../../testdata/upgrade/df81789.sql")
	require.NoError(t, err)
	pgtest.Exec(t, database, string(dump)+asLeftThreeHoursAgo)
	c := pulsubtest.NewClient(t, proctest.Start(t, "--database-url", database).URL)
	const orders, events, workers = "/admin/v2/persistent/shop/eu/orders", "/admin/v2/persistent/shop/eu/events", "/pulsub/v1/workers/shop"

	for path, want := range map[string]string{
		"/admin/v2/tenants/shop":                     `{"adminRoles":["ops"],"allowedClusters":["standalone"]}`,
		"/admin/v2/namespaces/shop/eu/retention":     `{"retentionTimeInMinutes":600,"retentionSizeInMB":100}`,
		"/admin/v2/namespaces/shop/eu/permissions":   `{"app":["produce"]}`,
		orders + "/maxProducers":                     `5`,
		orders + "/subscription/dataflow/properties": `{"pulsub.kind":"direct"}`,
		events + "/properties":                       `{"team":"web"}`,
	} {
		require.JSONEq(t, want, c.Expect(200, "GET", path, nil).Body, path)
	}
	require.Equal(t, 2, c.Partitions("/admin/persistent/old/standalone/ns/legacy"))

	require.EqualValues(t, 3, c.Stats(events).Subscriptions["holes"].MsgBacklog)
	require.Equal(t, "m2", c.Fetch(events, "1798593622278600:1:-1"))
	c.Expect(200, "POST", workers+"/in/messages", `{"messages":[{"payload":"m6"}]}`)
	holes := c.Consume(events+"/subscription/holes", 4)
	require.Equal(t, []string{"m1", "m3", "m5", "m6"}, pulsubtest.Payloads(holes))
	require.Equal(t, pulsubtest.Message{MessageID: "1798593622278600:0:-1", Payload: "m1", Properties: map[string]string{}, RedeliveryCount: 1}, holes[0])

	c.Expect(200, "POST", orders+"/messages", `{"producerName":"till","messages":[{"payload":"a repeat","key":"b","sequenceId":2}]}`)
	c.Expect(204, "POST", orders+"/partitions", 3)
	require.EqualValues(t, 2, c.Stats(orders).MsgInCounter)
	require.Contains(t, c.Expect(200, "GET", workers+"/out", nil).Body, `"state":"stopped"`)
	require.ElementsMatch(t, []pulsubtest.Message{
		{MessageID: "1798593621598386:0:1", Payload: "o1", Key: "a", Properties: map[string]string{"colour": "grün"}},
		{MessageID: "1798593621598563:0:0", Payload: "o2", Key: "b", Properties: map[string]string{}},
	}, c.Consume(orders+"/subscription/billing", 2))

	for topic, id := range map[string]string{"zeros/kept": "1798593627680818:0:-1", "brief/kept": "1798593627834469:0:-1"} {
		topic = "/admin/v2/persistent/shop/" + topic
		require.JSONEq(t, `{"retentionTimeInMinutes":10080,"retentionSizeInMB":-1}`, c.Expect(200, "GET", topic+"/retention?applied=true", nil).Body)
		require.Equal(t, "k1", c.Fetch(topic, id))
	}

	const odd = "/admin/v2/persistent/shop/eu/odd"
	enveloped := c.Consume(odd+"/subscription/s", 2)
	require.Equal(t, "/wAB", enveloped[0].Key)
	require.Equal(t, map[string]string{"long": strings.Repeat("x", 3000)}, enveloped[1].Properties)

	var checkpoint struct{ Offset, Lineage string }
	c.JSON("GET", "/admin/v2/persistent/shop/eu/spark/properties", nil, &checkpoint)
	frames, err := framing.Decode([]byte(c.Expect(200, "GET", "/pulsub/v1/ranges/messages?topic=shop/eu/spark&subscription=query&partition=0&to=2"+
		"&from="+checkpoint.Offset+"&fromLineage="+checkpoint.Lineage, nil).Body), 1<<20)
	require.NoError(t, err)
	read := slices.IndexFunc(frames, func(frame framing.Frame) bool { return frame.Kind == framing.Entries })
	require.Equal(t, "s2", string(frames[read].Entries[0].Payload))

	for name, id := range map[string]string{"stays": "1798593630588154:1:-1", "moved": "1798593631095076:1:-1"} {
		topic := "/admin/persistent/old/standalone-lite/ns/" + name
		c.Publish(topic, "l3")
		rest := c.Consume(topic+"/subscription/s", 2)
		require.Equal(t, []string{"l2", "l3"}, pulsubtest.Payloads(rest))
		require.Equal(t, id, rest[0].MessageID)
	}

	// Someone configured the first tenant, and its topics made the second.
	c.Expect(403, "PUT", "/admin/persistent/shop/west/ns/new", nil)
	c.Expect(204, "PUT", "/admin/persistent/old/west/ns/new", nil)

	c.Expect(200, "GET", "/admin/v2/brokers/health", nil)
	// Every resource is found under its old name and labels, and an upgrade is not taken for a restore.
	require.Regexp(t, `"restored":false,.*"unknown":\[\],"missing":\[\]`, c.Expect(200, "GET", "/pulsub/v1/recovery", nil).Body)
}
