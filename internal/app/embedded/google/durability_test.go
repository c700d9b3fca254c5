package google_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
)

func (h *harness) postgres() *pgx.Conn {
	conn, err := pgx.Connect(h.ctx, h.config.DatabaseURL)
	require.NoError(h.t, err)
	h.t.Cleanup(func() { require.NoError(h.t, conn.Close(context.Background())) })
	return conn
}

// endConnections does to the server what a restart of Postgres would.
const endConnections = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE datname = current_database() AND application_name = 'pulsub_local'`

func (h *harness) eventually(condition func() bool) {
	h.t.Helper()
	require.Eventually(h.t, condition, patience, 10*time.Millisecond)
}

func TestRestartKeepsMessagesAndAcks(t *testing.T) {
	url := pgtest.URL(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Run("and leaves no goroutine", func(t *testing.T) {
		h := startWith(t, google.Config{DatabaseURL: url})
		h.createOrdered()
		h.publish("", "1", "2", "3", "4")
		got := h.open(0, 0).take(4)
		h.ack(got[0], got[2])
		h = h.restart()
		h.publish("", "5")
		again := h.pull(10)
		require.Equal(t, []string{"2", "4", "5"}, payloads(again))
		require.Equal(t, got[1].Message.MessageId, again[0].Message.MessageId)
		require.Equal(t, got[1].Message.PublishTime.AsTime(), again[0].Message.PublishTime.AsTime())
		h.ack(got...)
		require.Equal(t, []string{"2", "4", "5"}, h.restart().drain(), "ack ids from before a restart are void")
	})
}

func TestOneServicePerDatabase(t *testing.T) {
	t.Parallel()
	h := start(t)
	_, err := google.Start(h.ctx, h.config)
	require.ErrorContains(t, err, "`pulsub local`")
	require.ErrorContains(t, err, "--pubsub-endpoint")
}

func TestMigrations(t *testing.T) {
	t.Parallel()
	h := startWith(t, google.Config{DatabaseURL: pgtest.URL(t)})
	h.createOrdered()
	db := h.postgres()
	var schemas []string
	require.NoError(t, db.QueryRow(h.ctx, `SELECT array_agg(DISTINCT schemaname::text) FROM pg_stat_user_tables`).Scan(&schemas))
	require.Equal(t, []string{"pulsub_local"}, schemas)

	h.ok(db.Exec(h.ctx, `UPDATE pulsub_local.schema_migrations SET dirty = true`))
	h = h.restart()
	require.Equal(t, []string{orders}, h.TopicNames(), "an interrupted migration is run again")

	require.NoError(t, h.Stop(h.ctx))
	h.ok(db.Exec(h.ctx, `UPDATE pulsub_local.schema_migrations SET version = version + 1`))
	require.ErrorContains(t, errOf(google.Start(h.ctx, h.config)), "upgrade pulsub")
}

func TestAnIdleServiceTakesItsLockAgain(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	s, db := h.open(0, 0), h.postgres()
	s.requireQuiet()
	h.ok(db.Exec(h.ctx, endConnections))
	requireCode(t, codes.Unavailable, errOf(s.Recv()))
	h.eventually(func() bool { return errOf(h.GetTopic(h.ctx, &pb.GetTopicRequest{Topic: orders})) == nil })
	require.ErrorContains(t, errOf(google.Start(h.ctx, h.config)), "another process")
}

func TestAFailedCommitLeavesNoTrace(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	h.publish("a", "before")
	h.ok(h.postgres().Exec(h.ctx, `ALTER TABLE pulsub_local.batches ADD CHECK (ordering_key <> 'bad')`))
	requireCode(t, codes.Unavailable, errOf(h.Publish(h.ctx, publishRequest("bad", "lost"))))
	h.eventually(func() bool { return errOf(h.Publish(h.ctx, publishRequest("a", "after"))) == nil })
	require.Equal(t, []string{"before", "after"}, h.drain())
}

func TestACommitWhoseReplyIsLostKeepsItsPlace(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	require.NoError(t, h.Stop(h.ctx))
	link := newLink(t, h.config.DatabaseURL)
	h = startWith(t, google.Config{DatabaseURL: link.url, Unthrottled: true})

	var want []string
	for i := range 3 {
		n := strconv.Itoa(i)
		h.eventually(func() bool { return errOf(h.Publish(h.ctx, publishRequest("a", "known"+n))) == nil })
		link.cutAfterCommit.Store(true)
		requireCode(t, codes.Unavailable, errOf(h.Publish(h.ctx, publishRequest("a", "unknown"+n))))
		// Postgres is now out of reach.
		requireCode(t, codes.Unavailable, errOf(h.Publish(h.ctx, publishRequest("a", "refused"))))
		requireCode(t, codes.Unavailable, errOf(h.Pull(h.ctx, &pb.PullRequest{Subscription: billing, MaxMessages: 1})))
		requireCode(t, codes.Unavailable, errOf(h.GetTopic(h.ctx, &pb.GetTopicRequest{Topic: orders})))
		link.down.Store(false)
		want = append(want, "known"+n, "unknown"+n)
	}
	h.eventually(func() bool { return errOf(h.Publish(h.ctx, publishRequest("a", "last"))) == nil })
	require.Equal(t, append(want, "last"), h.drain())
}
