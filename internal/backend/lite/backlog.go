package lite

import (
	"context"
	"errors"
	"math"
	"time"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
)

const pacedSampleEvery = 5 * time.Second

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

// Backlogs implements backend.Backend, with two calls for each part. So a server does not use it, and reads Cursors.
func (b *Backend) Backlogs(ctx context.Context, wanted ...string) (map[string]backend.Sample, error) {
	samples := map[string]backend.Sample{}
	for _, part := range wanted {
		if sample, err := b.sample(ctx, part); err == nil {
			samples[part] = sample
		} else if !errors.Is(err, backend.ErrNotFound) {
			return samples, b.describe("count the backlog of", part, err)
		}
	}
	return samples, ctx.Err()
}

func (b *Backend) sample(ctx context.Context, part string) (backend.Sample, error) {
	at := time.Now() // Before the cursor is read, so that a sample misses no seek that came before its time.
	topic, err := b.topicOf(ctx, part)
	if err != nil {
		return backend.Sample{}, err
	}
	committed, err := b.Cursors(ctx, wholeOf(part))
	if err != nil {
		return backend.Sample{}, err
	}
	stats, err := remote.Call(ctx, b.stats, &b.statistics, func(ctx context.Context, client *api.TopicStatsClient) (*pb.ComputeMessageStatsResponse, error) {
		return client.ComputeMessageStats(ctx, &pb.ComputeMessageStatsRequest{
			Topic: b.TopicPath(topic), Partition: partitionOf(part),
			StartCursor: &pb.Cursor{Offset: committed[int(partitionOf(part))]}, EndCursor: &pb.Cursor{Offset: math.MaxInt64},
		})
	})
	sample := backend.Sample{At: at, Messages: stats.GetMessageCount()}
	if oldest := stats.GetMinimumPublishTime(); sample.Messages > 0 && oldest != nil {
		sample.Oldest = oldest.AsTime()
	}
	return sample, err
}
