package lite

import (
	"context"
	"fmt"
	"math"
	"time"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/translate"
)

const (
	gibibyte = 1 << 30
	// One unit of the scale, which old topics have in place of a capacity.
	publishMiBPerScale, subscribeMiBPerScale = 4, 8
)

// Describe implements backend.Offsets. A change made elsewhere may take a second to show.
func (b *Backend) Describe(ctx context.Context, topic string) (backend.Description, error) {
	description, err := b.descriptions.get(ctx, wholeOf(topic), func(ctx context.Context) (backend.Description, error) {
		found, err := b.getTopic(ctx, topic)
		return descriptionOf(found), err
	})
	return description, b.describe("look up topic", topic, err)
}

func descriptionOf(topic *pb.Topic) backend.Description {
	partitions, retention := topic.GetPartitionConfig(), topic.GetRetentionConfig()
	project, _, _, _ := translate.SplitLiteTopic(topic.GetName())
	d := backend.Description{
		Partitions: int(partitions.GetCount()), Retention: policy.Forever, ProjectNumber: project,
		Capacity: backend.Capacity{
			PublishMiBPerSec:   int(partitions.GetCapacity().GetPublishMibPerSec()),
			SubscribeMiBPerSec: int(partitions.GetCapacity().GetSubscribeMibPerSec()),
			StorageGiB:         retention.GetPerPartitionBytes() / gibibyte,
		},
	}
	if scale := int(partitions.GetScale()); scale > 0 { //nolint:staticcheck // An adopted topic may be that old.
		d.Capacity.PublishMiBPerSec, d.Capacity.SubscribeMiBPerSec = scale*publishMiBPerScale, scale*subscribeMiBPerScale
	}
	if retention.GetPeriod() != nil {
		d.Retention = min(retention.GetPeriod().AsDuration(), policy.Forever)
	}
	return d
}

// SetRetention implements backend.Backend, for the whole topic.
func (b *Backend) SetRetention(ctx context.Context, topic string, retention time.Duration) error {
	settings := &pb.Topic{Name: b.TopicPath(topic), RetentionConfig: &pb.Topic_RetentionConfig{Period: period(retention)}}
	return b.describe("set the retention of topic", topic, b.updateTopic(ctx, topic, settings, "retention_config.period"))
}

func period(retention time.Duration) *durationpb.Duration {
	if retention >= policy.Forever {
		return nil
	}
	return durationpb.New(retention)
}

// SetCapacity implements backend.Offsets. Lite checks the ranges.
func (b *Backend) SetCapacity(ctx context.Context, topic string, capacity backend.Capacity) error {
	var paths []string
	for _, figure := range []struct {
		path  string
		value int64
	}{
		{"partition_config.capacity.publish_mib_per_sec", int64(capacity.PublishMiBPerSec)},
		{"partition_config.capacity.subscribe_mib_per_sec", int64(capacity.SubscribeMiBPerSec)},
		{"retention_config.per_partition_bytes", capacity.StorageGiB},
	} {
		if figure.value < 0 || figure.value > math.MaxInt32 {
			return b.describe("set the capacity of topic", topic, fmt.Errorf("%w: %d is out of range", backend.ErrRefused, figure.value))
		}
		if figure.value != 0 {
			paths = append(paths, figure.path)
		}
	}
	if len(paths) == 0 {
		return ctx.Err()
	}
	return b.describe("set the capacity of topic", topic, b.updateTopic(ctx, topic, b.withCapacity(topic, capacity), paths...))
}

func (b *Backend) withCapacity(topic string, capacity backend.Capacity) *pb.Topic {
	return &pb.Topic{
		Name: b.TopicPath(topic),
		PartitionConfig: &pb.Topic_PartitionConfig{Dimension: &pb.Topic_PartitionConfig_Capacity_{Capacity: &pb.Topic_PartitionConfig_Capacity{
			PublishMibPerSec: int32(capacity.PublishMiBPerSec), SubscribeMibPerSec: int32(capacity.SubscribeMiBPerSec),
		}}},
		RetentionConfig: &pb.Topic_RetentionConfig{PerPartitionBytes: capacity.StorageGiB * gibibyte},
	}
}

func (b *Backend) getTopic(ctx context.Context, topic string) (*pb.Topic, error) {
	return remote.Call(ctx, b.reads, &b.admins, func(ctx context.Context, client *api.AdminClient) (*pb.Topic, error) {
		return client.GetTopic(ctx, &pb.GetTopicRequest{Name: b.TopicPath(topic)})
	})
}

func (b *Backend) updateTopic(ctx context.Context, topic string, settings *pb.Topic, paths ...string) error {
	defer b.descriptions.forget(wholeOf(topic))
	_, err := remote.Call(ctx, b.writes, &b.admins, func(ctx context.Context, client *api.AdminClient) (*pb.Topic, error) {
		return client.UpdateTopic(ctx, &pb.UpdateTopicRequest{Topic: settings, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
	})
	return err
}
