package google_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/app/embedded/postgres"
)

const (
	benchTopics        = 16
	benchSubscriptions = 2
	benchCalls         = 400
)

// startDurable runs a Postgres of its own, because the tests' one skips fsync.
func startDurable(b *testing.B) *harness {
	dir, err := os.MkdirTemp("", "pulsub-bench-")
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(dir)) })
	db, err := postgres.Start(b.Context(), postgres.Config{DataDir: dir, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, db.Stop(context.Background())) })
	return startWith(b, google.Config{DatabaseURL: db.URL(), Unthrottled: true})
}

// load is 16 topics with 2 ordered subscriptions each. Each topic has one Publish call in flight.
type load struct {
	*harness
	batch int
}

func newLoad(b *testing.B, batch int) *load {
	l := &load{harness: startDurable(b), batch: batch}
	for i := range benchTopics {
		l.ok(l.CreateTopic(l.ctx, &pb.Topic{Name: benchTopic(i)}))
	}
	for i := range benchTopics * benchSubscriptions {
		l.ok(l.CreateSubscription(l.ctx, &pb.Subscription{Name: benchSubscription(i), Topic: benchTopic(i % benchTopics), EnableMessageOrdering: true}))
	}
	return l
}

func benchTopic(i int) string        { return fmt.Sprint(project, "/topics/topic", i) }
func benchSubscription(i int) string { return fmt.Sprint(project, "/subscriptions/sub", i) }

func (l *load) startPublishers(g *errgroup.Group) {
	for i := range benchTopics {
		req := publishRequest("key", slices.Repeat([]string{strings.Repeat("x", 1024)}, l.batch)...)
		req.Topic = benchTopic(i)
		g.Go(func() (err error) {
			for n := 0; n < benchCalls && err == nil; n++ {
				_, err = l.Publish(l.ctx, req)
			}
			return err
		})
	}
}

func (l *load) startConsumers(g *errgroup.Group) {
	for i := range benchTopics * benchSubscriptions {
		g.Go(func() error { return l.consume(benchSubscription(i), benchCalls*l.batch) })
	}
}

func (l *load) consume(subscription string, count int) error {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	s, err := l.StreamingPull(ctx)
	if err != nil {
		return err
	}
	err = s.Send(&pb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 600, MaxOutstandingMessages: 1000})
	var unacked []string
	for count > 0 && err == nil {
		var reply *pb.StreamingPullResponse
		reply, err = s.Recv()
		count -= len(reply.GetReceivedMessages())
		if unacked = append(unacked, ackIDs(reply.GetReceivedMessages())...); len(unacked) >= 500 || count <= 0 {
			_, err = l.Acknowledge(ctx, &pb.AcknowledgeRequest{Subscription: subscription, AckIds: unacked})
			unacked = nil
		}
	}
	return err
}

// BenchmarkMessages reports 1 KiB messages a second: published with no reader, delivered from that
// backlog, and published while every subscription keeps up.
func BenchmarkMessages(b *testing.B) {
	for _, batch := range []int{1, 6, 50} {
		b.Run(fmt.Sprint("batch=", batch), func(b *testing.B) {
			l := newLoad(b, batch)
			var publish, drain, live time.Duration
			for b.Loop() {
				publish += l.time(l.startPublishers)
				drain += l.time(l.startConsumers)
				live += l.time(l.startConsumers, l.startPublishers)
			}
			messages := float64(b.N * benchCalls * benchTopics * batch)
			b.ReportMetric(messages/publish.Seconds(), "published/s")
			b.ReportMetric(messages*benchSubscriptions/drain.Seconds(), "drained/s")
			b.ReportMetric(messages/live.Seconds(), "live/s")
		})
	}
}

func (l *load) time(starts ...func(*errgroup.Group)) time.Duration {
	var g errgroup.Group
	began := time.Now()
	for _, start := range starts {
		start(&g)
	}
	require.NoError(l.t, g.Wait())
	return time.Since(began)
}

// BenchmarkCreateTopics times 16 creates made at once.
func BenchmarkCreateTopics(b *testing.B) {
	h := startDurable(b)
	for b.Loop() {
		name := func(int) string { return orders + rand.Text() }
		require.Equal(b, benchTopics, h.createTopics(benchTopics, name, codes.OK))
	}
}
