package lite

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/backend"
)

const (
	pacedSampleEvery = 5 * time.Second
	// forgetSampleAfter is the age at which a sample is of no use to anyone.
	forgetSampleAfter = 10 * time.Minute
	samplesAtOnce     = 8
)

// backlogs holds the latest sample of each part. Each costs a call, so a round renews only the oldest.
type backlogs struct {
	keep time.Duration

	// mu is held during a round, whose samples then serve those who waited.
	mu      sync.Mutex
	samples map[string]backend.Sample
	// tried is when a part was last sampled, so that one which fails does not starve the others.
	tried map[string]time.Time
}

// Timing implements backend.Backend. An Endpoint is taken to share this machine's clock.
func (b *Backend) Timing() backend.Timing {
	timing := backend.Timing{SampleEvery: 250 * time.Millisecond}
	if b.config.isPaced() {
		timing.SampleEvery = pacedSampleEvery
	}
	if b.config.isGoogle() {
		timing.ClockSkew = time.Second
	}
	return timing
}

// samplesPerRound leaves half of a quota to other calls.
func (b *Backend) samplesPerRound() int {
	if !b.config.isPaced() {
		return math.MaxInt
	}
	return max(1, int(float64(b.stats.Pacers[0].Limit())*pacedSampleEvery.Seconds()/2))
}

// Backlogs implements backend.Backend, from the committed cursors and Lite's statistics.
// With an error it still gives the samples that it has.
func (b *Backend) Backlogs(ctx context.Context, wanted ...string) (map[string]backend.Sample, error) {
	l := &b.backlogs
	l.mu.Lock()
	defer l.mu.Unlock()
	at := time.Now() // Before any cursor is read, so that a sample misses no seek that came before its time.
	var renewing sync.Mutex
	var group errgroup.Group
	group.SetLimit(samplesAtOnce)
	// One failure mostly means an outage, and the other calls would only draw it out.
	round, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var failure error
	for whole, parts := range l.due(wanted, b.samplesPerRound()) {
		cursors := sync.OnceValues(func() (map[int]int64, error) { return b.Cursors(round, whole) })
		for _, part := range parts {
			group.Go(func() error {
				sample, err := b.sample(round, part, cursors)
				renewing.Lock()
				defer renewing.Unlock()
				switch sample.At = at; {
				case err == nil:
					l.samples[part] = sample
				case errors.Is(err, backend.ErrNotFound):
					delete(l.samples, part)
				default:
					failure = cmp.Or(failure, b.describe("count the backlog of", part, err))
					giveUp()
				}
				return nil
			})
		}
	}
	_ = group.Wait() // No function fails.
	return maps.Clone(l.samples), cmp.Or(ctx.Err(), failure)
}

// due picks the parts that have waited longest, and groups them by their wholes.
func (l *backlogs) due(wanted []string, limit int) map[string][]string {
	if l.samples == nil {
		l.samples, l.tried = map[string]backend.Sample{}, map[string]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(l.samples, func(_ string, s backend.Sample) bool { return now.Sub(s.At) > forgetSampleAfter })
	maps.DeleteFunc(l.tried, func(_ string, at time.Time) bool { return now.Sub(at) > 6*forgetSampleAfter })

	stale := slices.DeleteFunc(slices.Clone(wanted), func(part string) bool { return now.Sub(l.tried[part]) < l.keep })
	slices.SortFunc(stale, func(a, b string) int { return cmp.Or(l.tried[a].Compare(l.tried[b]), cmp.Compare(a, b)) })
	byWhole := map[string][]string{}
	for _, part := range stale[:min(len(stale), limit)] {
		l.tried[part] = now
		byWhole[wholeOf(part)] = append(byWhole[wholeOf(part)], part)
	}
	return byWhole
}

func (b *Backend) sample(ctx context.Context, part string, cursors func() (map[int]int64, error)) (backend.Sample, error) {
	topic, err := b.topicOf(ctx, part)
	if err != nil {
		return backend.Sample{}, err
	}
	committed, err := cursors()
	if err != nil {
		return backend.Sample{}, err
	}
	stats, err := call(ctx, b.stats, &b.statistics, func(ctx context.Context, client *api.TopicStatsClient) (*pb.ComputeMessageStatsResponse, error) {
		return client.ComputeMessageStats(ctx, &pb.ComputeMessageStatsRequest{
			Topic: b.TopicPath(topic), Partition: partitionOf(part),
			StartCursor: &pb.Cursor{Offset: committed[int(partitionOf(part))]}, EndCursor: &pb.Cursor{Offset: math.MaxInt64},
		})
	})
	sample := backend.Sample{Messages: stats.GetMessageCount()}
	if oldest := stats.GetMinimumPublishTime(); sample.Messages > 0 && oldest != nil {
		sample.Oldest = oldest.AsTime()
	}
	return sample, err
}
