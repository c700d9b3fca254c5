package pulsubtest

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// StartWithTopics gives an installation with the topics t, t1, t2 and so on, each with a subscription and a backlog.
// It copies the rows of the first, so the others serve only routes that do not ask Google.
func StartWithTopics(t testing.TB, count int) *Server {
	t.Helper()
	srv := Start(t)
	srv.Publish(srv.CreateTopic("t", 0, "s"), Numbered("m", 100)...)
	srv.Shutdown()
	conn, err := pgx.Connect(t.Context(), srv.DatabaseURL)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	_, err = conn.Exec(t.Context(), fmt.Sprintf(`SET search_path = pulsub;
		INSERT INTO topics (namespace_id, name, partition_count, placement, properties, revision)
			SELECT namespace_id, name || n, 0, placement, properties, revision FROM topics, generate_series(1, %d) n;
		INSERT INTO partitions (topic_id, index, resource, retention_seconds)
			SELECT t.id, index, resource || t.id, retention_seconds FROM partitions p JOIN topics t ON t.id <> p.topic_id;
		INSERT INTO subscriptions (partition_id, name, resource, properties, durable, mark_offset, mark_bytes)
			SELECT p.id, name, s.resource || p.id, properties, true, p.id %% 100, 0 FROM subscriptions s JOIN partitions p ON p.id <> s.partition_id;
		INSERT INTO segments SELECT p.id, first_offset, first_bytes, first_time, end_offset, end_bytes, last_time, packed
			FROM segments s JOIN partitions p ON p.id <> s.partition_id;
		INSERT INTO topic_figures SELECT id, id FROM topics ON CONFLICT DO NOTHING;
		ANALYZE`, count-1))
	require.NoError(t, err)
	srv.Restart()
	return srv
}
