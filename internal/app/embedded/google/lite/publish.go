package lite

import (
	"context"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// publication is one batch of a publish stream.
type publication struct {
	*pb.MessagePublishRequest
	size      int64
	loseReply bool
	reply     *pb.MessagePublishResponse
}

// Publish answers each batch, in order, once it is durable.
func (s *Service) Publish(stream pb.PublisherService_PublishServer) error {
	return serveStream(s, stream, func(ctx context.Context, b *broker, first *pb.PublishRequest) error {
		initial := first.GetInitialRequest()
		if initial == nil {
			return host.Invalid("the first request must be an initial_request")
		}
		if n := len(initial.ClientId); n != 0 && n != clientIDBytes {
			return host.Invalid("client_id has %d bytes: it must have %d, or none", n, clientIDBytes)
		}
		p, err := b.findPartition(initial.Topic, initial.Partition)
		if err != nil {
			return err
		}
		err = stream.Send(&pb.PublishResponse{ResponseType: &pb.PublishResponse_InitialResponse{
			InitialResponse: &pb.InitialPublishResponse{},
		}})
		if err != nil {
			return err
		}
		ps := &publishStream{b, stream, p, string(initial.ClientId), semaphore.NewWeighted(inboxBytes)}
		in := receive(ctx, s, func() (*publication, error) { return ps.admit(ctx) })
		for {
			group, err := in.take(ctx)
			if err != nil {
				return err
			}
			if err := ps.store(ctx, group); err != nil {
				return err
			}
		}
	})
}

type publishStream struct {
	*broker
	stream    pb.PublisherService_PublishServer
	partition *partition
	clientID  string
	room      *semaphore.Weighted
}

// admit returns the next batch once the partition's capacity and the stream's memory allow it.
func (s *publishStream) admit(ctx context.Context) (*publication, error) {
	req, err := s.stream.Recv()
	if err != nil {
		return nil, err
	}
	next := &publication{MessagePublishRequest: req.GetMessagePublishRequest()}
	if next.MessagePublishRequest == nil {
		return nil, host.Invalid("each request after the first must be a message_publish_request")
	}
	if err := checkBatch(next.MessagePublishRequest); err != nil {
		return nil, err
	}
	if next.loseReply, err = s.Faults.Request(ctx, faults.LitePublishBatch, next.MessagePublishRequest); err != nil {
		return nil, err
	}
	for _, m := range next.Messages {
		next.size += messageSize(m)
	}
	if s.room.Acquire(ctx, next.size) != nil {
		return nil, ended(ctx)
	}
	return next, s.pace(ctx, &s.partition.publishing, next.size, s.partition.topic.capacity().GetPublishMibPerSec())
}

func (s *publishStream) store(ctx context.Context, group []*publication) error {
	if err := faults.Delay(ctx, s.Faults.Switches().Latency); err != nil {
		return err
	}
	err := s.db.Write(ctx, func(g *storage.Group) error { return s.stageAppend(g, s.partition, s.clientID, group) })
	if err != nil {
		return err
	}
	if s.excess(s.partition, s.partition.extent()) > 0 {
		if _, err := s.retained(s.partition); err != nil {
			return err
		}
	}
	for _, stored := range group {
		if stored.loseReply {
			return faults.ErrLostReply
		}
		s.room.Release(stored.size)
		err := s.stream.Send(&pb.PublishResponse{ResponseType: &pb.PublishResponse_MessageResponse{MessageResponse: stored.reply}})
		if err != nil {
			return err
		}
	}
	return nil
}
