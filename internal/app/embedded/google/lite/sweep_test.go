package lite

import (
	"os"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pgtest/migrated"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const (
	zone   = "projects/123/locations/us-central1-a"
	orders = zone + "/topics/orders"
)

// aging is a broker whose clock the test moves, and which sweeps only when told to.
type aging struct {
	*Service
	t        *testing.T
	database *storage.Database
	elapsed  time.Duration
}

// newAging has the topic orders, which retains for an hour.
func newAging(t *testing.T) *aging {
	t.Parallel()
	database, err := storage.NewDatabase(migrated.URL(t))
	require.NoError(t, err)
	a := &aging{Service: New(host.Config{Faults: faults.New()}), t: t, database: database}
	a.now = func() time.Time { return time.Unix(1e9, 0).Add(a.elapsed) }
	a.restart()
	t.Cleanup(func() { a.broker.Load().db.Close() })
	_, err = a.CreateTopic(t.Context(), &pb.CreateTopicRequest{Parent: zone, TopicId: "orders", Topic: &pb.Topic{
		PartitionConfig: &pb.Topic_PartitionConfig{Count: 1, Dimension: &pb.Topic_PartitionConfig_Capacity_{
			Capacity: &pb.Topic_PartitionConfig_Capacity{PublishMibPerSec: 4, SubscribeMibPerSec: 4},
		}},
		RetentionConfig: &pb.Topic_RetentionConfig{PerPartitionBytes: minStorage, Period: durationpb.New(time.Hour)},
	}})
	require.NoError(t, err)
	return a
}

func (a *aging) restart() {
	if old := a.broker.Load(); old != nil {
		old.db.Close()
	}
	conn, err := a.database.Open(a.t.Context())
	require.NoError(a.t, err)
	b := newBroker(conn, a.config, a.now)
	require.NoError(a.t, b.load())
	a.broker.Store(b)
}

// publish stores a row of two messages, and returns the first one's offset.
func (a *aging) publish(client string) int64 {
	b := a.broker.Load()
	p, err := b.findPartition(orders, 0)
	require.NoError(a.t, err)
	batch := &publication{MessagePublishRequest: &pb.MessagePublishRequest{Messages: []*pb.PubSubMessage{{}, {}}}}
	require.NoError(a.t, b.db.Write(a.t.Context(), func(g *storage.Group) error {
		return b.stageAppend(g, p, client, []*publication{batch})
	}))
	return batch.reply.StartCursor.Offset
}

func (a *aging) retained() int64 {
	reply, err := a.ComputeMessageStats(a.t.Context(), &pb.ComputeMessageStatsRequest{Topic: orders})
	require.NoError(a.t, err)
	return reply.MessageCount
}

func (a *aging) rowsAfterSweep(table string) (rows int) {
	b := a.broker.Load()
	require.NoError(a.t, b.sweep())
	require.NoError(a.t, b.db.Query("SELECT count(*) FROM pulsub_local."+table, nil, []any{&rows}, func() error { return nil }))
	return rows
}

func TestRetentionByPeriod(t *testing.T) {
	a := newAging(t)
	for range reapRows + 1 {
		a.publish("")
	}
	a.elapsed = 30 * time.Minute
	last := a.publish("")
	a.elapsed = time.Hour
	require.Equal(t, last+2, a.retained())
	a.elapsed += time.Second
	require.Equal(t, 1, a.rowsAfterSweep("lite_batches"))
	require.EqualValues(t, 2, a.retained())

	a.restart()
	a.elapsed = 2 * time.Hour
	require.Zero(t, a.retained())
	require.Zero(t, a.rowsAfterSweep("lite_batches"))
	a.restart()
	require.Equal(t, last+2, a.publish(""), "offsets go on after an empty log")
	require.EqualValues(t, 2, a.retained())
}

func TestADeletedTopicLeavesNoRows(t *testing.T) {
	a := newAging(t)
	a.publish("client")
	_, err := a.DeleteTopic(t.Context(), &pb.DeleteTopicRequest{Name: orders})
	require.NoError(t, err)
	a.restart()
	for _, table := range []string{"lite_batches", "lite_partitions", "lite_publishers", "lite_resources"} {
		require.Zero(t, a.rowsAfterSweep(table), table)
	}
}

func TestPublishersAreForgottenAfterAWeek(t *testing.T) {
	a := newAging(t)
	a.publish("old")
	a.elapsed = remembered
	a.publish("recent")
	a.elapsed += time.Second
	require.NoError(t, a.broker.Load().forgetPublishers())
	require.Equal(t, 1, a.rowsAfterSweep("lite_publishers"))
	require.EqualValues(t, -1, a.publish("recent"))
	require.EqualValues(t, 4, a.publish("old"))
}

func TestThrottleGivesTheWholeCapacity(t *testing.T) {
	var bucket throttle
	began := time.Unix(1e9, 0)
	now := began
	for range 160 {
		// A client that oversleeps loses nothing by it.
		now = now.Add(bucket.charge(mib, 16, now) + 10*time.Millisecond)
	}
	require.Equal(t, 10*time.Second-throttleBurst+10*time.Millisecond, now.Sub(began))
}
