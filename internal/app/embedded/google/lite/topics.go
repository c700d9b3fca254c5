package lite

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// topic is a set of partitions.
type topic struct {
	id int64
	// config is nil once the topic is deleted. It is replaced, never changed in place.
	config  atomic.Pointer[pb.Topic]
	changed event
	// closed belongs to the writer, and is set as soon as the delete is staged.
	closed bool

	mu         sync.Mutex
	partitions map[int64]*partition // those that were ever used
}

func newTopic(id int64) *topic { return &topic{id: id, partitions: map[int64]*partition{}} }

func (t *topic) partitionCount() int64 { return t.config.Load().GetPartitionConfig().GetCount() }

func (t *topic) capacity() *pb.Topic_PartitionConfig_Capacity {
	return t.config.Load().GetPartitionConfig().GetCapacity()
}

func (t *topic) partition(number int64) *partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.partitions[number] == nil {
		t.partitions[number] = &partition{id: host.NewID(), topic: t, number: number, publishers: map[string]publisher{}}
	}
	return t.partitions[number]
}

func (t *topic) usedPartitions() map[int64]*partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.partitions)
}

// checkPartition lets the subscriptions of a deleted topic name any partition that it may have had.
func (t *topic) checkPartition(number int64) error {
	return checkRange("partition", number, 0, cmp.Or(t.partitionCount(), maxPartitions)-1)
}

func (b *broker) findPartition(topicName string, number int64) (*partition, error) {
	t, err := b.topics.get(topicName)
	if err != nil {
		return nil, err
	}
	if err := t.checkPartition(number); err != nil {
		return nil, err
	}
	return t.partition(number), nil
}

// CreateTopic makes a topic. Its partitions cost nothing until they are used.
func (s *Service) CreateTopic(_ context.Context, req *pb.CreateTopicRequest) (*pb.Topic, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	created, err := b.topics.freeName(req.Parent, req.TopicId)
	if err != nil {
		return nil, err
	}
	if req.Topic == nil {
		return nil, host.Invalid("topic is missing")
	}
	config := proto.CloneOf(req.Topic)
	config.Name = created.String()
	return config, b.saveTopic(newTopic(host.NewID()), config)
}

// UpdateTopic changes capacity, retention or the reservation, or adds partitions.
func (s *Service) UpdateTopic(_ context.Context, req *pb.UpdateTopicRequest) (*pb.Topic, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	t, err := b.topics.get(req.Topic.GetName())
	if err != nil {
		return nil, err
	}
	config := proto.CloneOf(t.config.Load())
	err = applyMask(config, req.Topic, req.UpdateMask, "partition_config.count",
		"partition_config.capacity.publish_mib_per_sec", "partition_config.capacity.subscribe_mib_per_sec",
		"retention_config.per_partition_bytes", "retention_config.period", "reservation_config.throughput_reservation")
	if err != nil {
		return nil, err
	}
	if count := config.PartitionConfig.Count; count < t.partitionCount() {
		return nil, host.Invalid("partition_config.count is %d: the topic has %d partitions, and can only grow", count, t.partitionCount())
	}
	return config, b.saveTopic(t, config)
}

func (b *broker) saveTopic(t *topic, config *pb.Topic) error {
	if err := checkTopic(config); err != nil {
		return err
	}
	if err := b.checkThroughputSource(config); err != nil {
		return err
	}
	return b.save(config, t.id, 0, func() {
		t.config.Store(config)
		b.topics.put(config.Name, t)
		t.changed.fire()
	}, nil)
}

// DeleteTopic leaves the topic's subscriptions, which deliver nothing more. The sweeper removes its messages.
func (s *Service) DeleteTopic(_ context.Context, req *pb.DeleteTopicRequest) (*emptypb.Empty, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	t, err := b.topics.get(req.Name)
	if err != nil {
		return nil, err
	}
	deleted := t.config.Load().Name
	return &emptypb.Empty{}, b.commit(func(g *storage.Group) {
		t.closed = true
		stageRemoval(g, deleted)
		g.OnCommit(func() {
			b.topics.remove(deleted)
			t.config.Store(nil)
			t.changed.fire()
		})
	})
}

// GetTopic returns a topic's settings.
func (s *Service) GetTopic(_ context.Context, req *pb.GetTopicRequest) (*pb.Topic, error) {
	t, err := s.broker.Load().topics.get(req.Name)
	if err != nil {
		return nil, err
	}
	if config := t.config.Load(); config != nil {
		return config, nil
	}
	return nil, host.NotFound(req.Name)
}

// GetTopicPartitions returns a topic's partition count.
func (s *Service) GetTopicPartitions(ctx context.Context, req *pb.GetTopicPartitionsRequest) (*pb.TopicPartitions, error) {
	config, err := s.GetTopic(ctx, &pb.GetTopicRequest{Name: req.Name})
	return &pb.TopicPartitions{PartitionCount: config.GetPartitionConfig().GetCount()}, err
}

// ListTopics returns a page of a location's topics, by name.
func (s *Service) ListTopics(_ context.Context, req *pb.ListTopicsRequest) (*pb.ListTopicsResponse, error) {
	topics, token, err := s.broker.Load().topics.list(req.Parent, req)
	reply := &pb.ListTopicsResponse{NextPageToken: token}
	for _, t := range topics {
		if config := t.config.Load(); config != nil {
			reply.Topics = append(reply.Topics, config)
		}
	}
	return reply, err
}

// ListTopicSubscriptions returns a page of the names of a topic's subscriptions.
func (s *Service) ListTopicSubscriptions(
	_ context.Context, req *pb.ListTopicSubscriptionsRequest,
) (*pb.ListTopicSubscriptionsResponse, error) {
	b := s.broker.Load()
	t, err := b.topics.get(req.Name)
	if err != nil {
		return nil, err
	}
	names, token, err := pageOf(b.subscriptionsOf(t), req)
	return &pb.ListTopicSubscriptionsResponse{Subscriptions: names, NextPageToken: token}, err
}
