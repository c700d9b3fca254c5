package lite

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// responseBytes bounds a response that joins several rows.
const responseBytes = mib

// Subscribe delivers one partition from the location asked for, as far as the client's tokens reach.
func (s *Service) Subscribe(stream pb.SubscriberService_SubscribeServer) error {
	return serveStream(s, stream, func(ctx context.Context, b *broker, first *pb.SubscribeRequest) error {
		initial := first.GetInitial()
		if initial == nil {
			return host.Invalid("the first request must be an initial request")
		}
		sub, err := b.findSubscription(initial.Subscription, initial.Partition)
		if err != nil {
			return err
		}
		if err := sub.enter(initial.Partition, stream, b.Faults.Switches().LiteOneStream); err != nil {
			return err
		}
		defer sub.leave(initial.Partition, stream)

		d := &delivery{broker: b, stream: stream, sub: sub, partition: sub.topic.partition(initial.Partition)}
		location := cmp.Or(initial.InitialLocation, &pb.SeekRequest{
			Target: &pb.SeekRequest_NamedTarget_{NamedTarget: pb.SeekRequest_COMMITTED_CURSOR},
		})
		if d.seeks, err = b.reactToSeek(sub, initial.Partition, location); err != nil {
			return err
		}
		if err := d.moveTo(location); err != nil {
			return err
		}
		err = stream.Send(&pb.SubscribeResponse{Response: &pb.SubscribeResponse_Initial{
			Initial: &pb.InitialSubscribeResponse{Cursor: &pb.Cursor{Offset: d.offset}},
		}})
		if err != nil {
			return err
		}
		return d.run(ctx, receive(ctx, s, stream.Recv))
	})
}

func (sub *subscription) enter(partition int64, stream grpc.ServerStream, alone bool) error {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	// A stream that its client has cancelled does not count, though its handler may not have returned yet.
	isOpen := func(other grpc.ServerStream) bool { return other.Context().Err() == nil }
	if alone && slices.ContainsFunc(sub.streams[partition], isOpen) {
		return status.Errorf(codes.FailedPrecondition, "partition %d of the subscription already has a subscriber", partition)
	}
	sub.streams[partition] = append(sub.streams[partition], stream)
	return nil
}

func (sub *subscription) leave(partition int64, stream grpc.ServerStream) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	sub.streams[partition] = slices.DeleteFunc(sub.streams[partition], func(other grpc.ServerStream) bool { return other == stream })
}

// delivery is the state of one Subscribe stream.
type delivery struct {
	*broker
	stream    pb.SubscriberService_SubscribeServer
	sub       *subscription
	partition *partition
	seeks     int // the subscription's count when the stream began

	offset                       int64
	page                         []*batch
	allowedMessages, allowedSize int64
}

func (d *delivery) run(ctx context.Context, in *inbox[*pb.SubscribeRequest]) error {
	atOnce := make(chan struct{})
	close(atOnce)
	for {
		changed, more := d.sub.changed.next(), d.partition.grown.next()
		if err := d.sub.interruption(d.seeks); err != nil {
			return err
		}
		switch progressed, err := d.deliver(ctx); {
		case err != nil:
			return err
		case progressed:
			more = atOnce
		}
		select {
		case req, ok := <-in.items:
			if !ok {
				return in.err
			}
			if err := d.handle(req); err != nil {
				return err
			}
		case <-more:
		case <-changed:
		case <-ctx.Done():
			return ended(ctx)
		}
	}
}

func (d *delivery) handle(req *pb.SubscribeRequest) error {
	if seek := req.GetSeek(); seek != nil {
		if err := d.moveTo(seek); err != nil {
			return err
		}
		return d.stream.Send(&pb.SubscribeResponse{Response: &pb.SubscribeResponse_Seek{
			Seek: &pb.SeekResponse{Cursor: &pb.Cursor{Offset: d.offset}},
		}})
	}
	tokens := req.GetFlowControl()
	if tokens == nil || tokens.AllowedMessages < 0 || tokens.AllowedBytes < 0 {
		return host.Invalid("each request after the first must be a seek, or a flow_control with no negative count")
	}
	d.allowedMessages += min(tokens.AllowedMessages, math.MaxInt64-d.allowedMessages)
	d.allowedSize += min(tokens.AllowedBytes, math.MaxInt64-d.allowedSize)
	return nil
}

// moveTo also takes away the tokens, as a seek does at Google.
func (d *delivery) moveTo(location *pb.SeekRequest) error {
	e, err := d.retained(d.partition)
	if err != nil {
		return err
	}
	d.page, d.allowedMessages, d.allowedSize = nil, 0, 0
	switch {
	case location.GetCursor() != nil:
		d.offset = location.GetCursor().Offset
	case location.GetNamedTarget() == pb.SeekRequest_HEAD:
		d.offset = e.head.offset - int64(min(d.Faults.Switches().LiteHeadLag, uint64(e.head.offset)))
	case location.GetNamedTarget() == pb.SeekRequest_COMMITTED_CURSOR:
		d.offset = d.sub.committed(d.partition.number)
	default:
		return host.Invalid("a location must be a cursor, HEAD or COMMITTED_CURSOR")
	}
	return checkCursor(location.GetCursor())
}

// deliver sends at most one response, and says whether there may be more to send at once.
func (d *delivery) deliver(ctx context.Context) (progressed bool, err error) {
	e := d.partition.extent()
	d.offset = max(d.offset, e.start.offset)
	if d.offset >= e.head.offset || d.allowedMessages == 0 || d.partition.topic.config.Load() == nil {
		return false, nil
	}
	if d.dropDelivered(); len(d.page) == 0 {
		if d.page, err = d.read(d.partition, d.offset); err != nil {
			return false, err
		}
		// A trim may have removed rows meanwhile, from the start of the page or all of it.
		if len(d.page) == 0 {
			return d.partition.extent().start != e.start, nil
		}
	}
	encoded, size := d.fill()
	if size == 0 {
		return false, nil
	}
	if err := d.pace(ctx, &d.partition.subscribing, size, d.partition.topic.capacity().GetSubscribeMibPerSec()); err != nil {
		return false, err
	}
	// Unknown fields are written as they are, so the stored bytes are never decoded.
	messages := &pb.MessageResponse{}
	messages.ProtoReflect().SetUnknown(encoded)
	return true, d.stream.Send(&pb.SubscribeResponse{Response: &pb.SubscribeResponse_Messages{Messages: messages}})
}

func (d *delivery) dropDelivered() {
	for len(d.page) > 0 && d.page[0].end().offset <= d.offset {
		d.page[0], d.page = nil, d.page[1:]
	}
}

// fill takes the messages of one response from the page, and spends their tokens.
func (d *delivery) fill() (encoded []byte, size int64) {
	var runs [][]byte
	for len(d.page) > 0 {
		b := d.page[0]
		from := max(d.offset, b.start.offset)
		// A row that is sent whole and alone needs no copy.
		if size > 0 && size+b.end().bytes-b.start.bytes > responseBytes {
			break
		}
		spent := b.before(from).bytes
		fitting := sort.Search(int(min(b.end().offset-from, d.allowedMessages)), func(i int) bool {
			return b.before(from+int64(i)+1).bytes-spent > d.allowedSize
		})
		if fitting == 0 {
			break
		}
		d.offset = from + int64(fitting)
		taken := b.before(d.offset).bytes - spent
		d.allowedMessages, d.allowedSize, size = d.allowedMessages-int64(fitting), d.allowedSize-taken, size+taken
		runs = append(runs, b.slice(from, d.offset))
		d.dropDelivered()
	}
	if len(runs) == 1 {
		return runs[0], size
	}
	return bytes.Join(runs, nil), size
}
