package lite

import (
	"context"
	"errors"
	"time"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/api/iterator"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
)

// committer is the commit stream of one partition. Unlike the call for the same, it uses no quota.
type committer struct {
	stream *duplex[pb.StreamingCommitCursorRequest, pb.StreamingCommitCursorResponse]
}

func (c *committer) close() {
	if c.stream != nil {
		c.stream.close()
	}
}

// Commit implements backend.Offsets. A client of Lite's that is reading the partition overwrites it.
func (b *Backend) Commit(ctx context.Context, subscription string, offset int64) error {
	return b.describe("commit the cursor of", subscription, b.commit(ctx, subscription, offset))
}

func (b *Backend) commit(ctx context.Context, subscription string, offset int64) error {
	request := &pb.StreamingCommitCursorRequest{Request: &pb.StreamingCommitCursorRequest_Commit{
		Commit: &pb.SequencedCommitCursorRequest{Cursor: &pb.Cursor{Offset: offset}},
	}}
	return b.committing.use(ctx, partOf(subscription), func(c *committer) error {
		send := func(attempt context.Context) error {
			if err := b.connectCommitter(attempt, subscription, c); err != nil {
				return err
			}
			return c.stream.within(attempt, func() error {
				response, err := c.stream.exchange(request)
				if err == nil && response.GetCommit().GetAcknowledgedCommits() != 1 {
					return protocolError("a commit with something else")
				}
				return err
			})
		}
		wasKept := c.stream.isOpen()
		err := b.streaming.Run(ctx, send)
		// A kept stream may be to a subscription that has been deleted and made again since.
		if wasKept && errors.Is(err, backend.ErrNotFound) {
			return b.streaming.Run(ctx, send)
		}
		return err
	})
}

func (b *Backend) connectCommitter(attempt context.Context, subscription string, c *committer) (err error) {
	if c.stream.isOpen() {
		return nil
	}
	to := route{"subscription", b.SubscriptionPath(subscription), partitionOf(subscription)}
	c.stream, _, err = connect[pb.StreamingCommitCursorResponse](b.life, attempt, &b.cursors, (*api.CursorClient).StreamingCommitCursor, to,
		&pb.StreamingCommitCursorRequest{Request: &pb.StreamingCommitCursorRequest_Initial{
			Initial: &pb.InitialCommitCursorRequest{Subscription: to.path, Partition: to.partition},
		}})
	return err
}

// Cursors implements backend.Offsets.
func (b *Backend) Cursors(ctx context.Context, subscription string) (map[int]int64, error) {
	offsets := map[int]int64{}
	err := remote.EachListed(ctx, b.reads, &b.cursors, listPageSize, func(ctx context.Context, client *api.CursorClient) iterator.Pageable {
		return client.ListPartitionCursors(ctx, &pb.ListPartitionCursorsRequest{Parent: b.SubscriptionPath(subscription)})
	}, func(cursor *pb.PartitionCursor) { offsets[int(cursor.GetPartition())] = cursor.GetCursor().GetOffset() })
	if err != nil {
		return nil, b.describe("read the cursors of", subscription, err)
	}
	return offsets, nil
}

// Seek implements backend.Backend, for one partition, by a commit. Lite's own seek moves all partitions,
// and only once a subscriber connects.
func (b *Backend) Seek(ctx context.Context, subscription string, to time.Time) error {
	topic, err := b.topicOf(ctx, subscription)
	var offset int64
	if err == nil {
		offset, err = b.firstSince(ctx, topic, to)
	}
	if err == nil {
		err = b.acking.use(ctx, partOf(subscription), func(current **acking) error {
			(*current).end()
			*current = nil
			return b.commit(ctx, subscription, offset)
		})
	}
	return b.describe("seek subscription", subscription, err)
}

// Oldest implements backend.Offsets. The answer may be a second old, and so too low.
func (b *Backend) Oldest(ctx context.Context, topic string) (int64, error) {
	offset, err := b.oldest.get(ctx, partOf(topic), func(ctx context.Context) (int64, error) {
		return b.firstSince(ctx, topic, time.Time{})
	})
	return offset, b.describe("find the oldest message of", topic, err)
}

// firstSince gives the offset of the first message kept that was published at or after a time, or else the head.
func (b *Backend) firstSince(ctx context.Context, topic string, since time.Time) (int64, error) {
	if epoch := time.Unix(0, 0); since.Before(epoch) {
		since = epoch
	}
	request := &pb.ComputeTimeCursorRequest{
		Topic: b.TopicPath(topic), Partition: partitionOf(topic),
		Target: &pb.TimeTarget{Time: &pb.TimeTarget_PublishTime{PublishTime: timestamppb.New(since)}},
	}
	find := func(ctx context.Context, client *api.TopicStatsClient) (*pb.Cursor, error) {
		response, err := client.ComputeTimeCursor(ctx, request)
		return response.GetCursor(), err
	}
	first, err := remote.Call(ctx, b.stats, &b.statistics, find)
	if first != nil || err != nil {
		return first.GetOffset(), err
	}
	head, err := b.computeHead(ctx, topic)
	if head == 0 || err != nil {
		return 0, err
	}
	// A message that came between those two calls lies before the head, and must not be passed over.
	if first, err = remote.Call(ctx, b.stats, &b.statistics, find); first != nil {
		return first.GetOffset(), err
	}
	return head, err
}

func (b *Backend) computeHead(ctx context.Context, topic string) (int64, error) {
	return remote.Call(ctx, b.heads, &b.statistics, func(ctx context.Context, client *api.TopicStatsClient) (int64, error) {
		response, err := client.ComputeHeadCursor(ctx, &pb.ComputeHeadCursorRequest{Topic: b.TopicPath(topic), Partition: partitionOf(topic)})
		return response.GetHeadCursor().GetOffset(), err
	})
}
