package lite

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

func (sub *subscription) committed(partition int64) int64 {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	return sub.cursors[partition]
}

func (sub *subscription) stageCommit(g *storage.Group, partition, offset int64) {
	g.Exec(`INSERT INTO pulsub_local.lite_cursors (subscription_id, partition, committed) VALUES ($1, $2, $3)
		ON CONFLICT (subscription_id, partition) DO UPDATE SET committed = $3`, sub.id, partition, offset)
	g.OnCommit(func() {
		sub.mu.Lock()
		defer sub.mu.Unlock()
		sub.cursors[partition] = offset
	})
}

func (b *broker) commitCursor(ctx context.Context, sub *subscription, partition, offset int64) error {
	return b.db.Write(ctx, func(g *storage.Group) error {
		if sub.closed {
			return errSubscriptionDeleted
		}
		sub.stageCommit(g, partition, offset)
		return nil
	})
}

// CommitCursor sets a partition's cursor, forwards or back. Open streams do not follow it.
func (s *Service) CommitCursor(ctx context.Context, req *pb.CommitCursorRequest) (*pb.CommitCursorResponse, error) {
	b := s.broker.Load()
	sub, err := b.findSubscription(req.Subscription, req.Partition)
	if err = cmp.Or(err, checkCursor(req.Cursor)); err != nil {
		return nil, err
	}
	return &pb.CommitCursorResponse{}, b.commitCursor(ctx, sub, req.Partition, req.Cursor.GetOffset())
}

// ListPartitionCursors returns a page of the cursors that were ever committed, by partition.
func (s *Service) ListPartitionCursors(_ context.Context, req *pb.ListPartitionCursorsRequest) (*pb.ListPartitionCursorsResponse, error) {
	sub, err := s.broker.Load().subscriptions.get(req.Parent)
	if err != nil {
		return nil, err
	}
	all := map[string]*pb.PartitionCursor{}
	sub.mu.Lock()
	for partition, offset := range sub.cursors {
		all[fmt.Sprintf("%019d", partition)] = &pb.PartitionCursor{Partition: partition, Cursor: &pb.Cursor{Offset: offset}}
	}
	sub.mu.Unlock()
	keys, token, err := pageOf(all, req)
	reply := &pb.ListPartitionCursorsResponse{NextPageToken: token}
	for _, key := range keys {
		reply.PartitionCursors = append(reply.PartitionCursors, all[key])
	}
	return reply, err
}

// StreamingCommitCursor stores the last of the commits that have come, and answers them all at once.
func (s *Service) StreamingCommitCursor(stream pb.CursorService_StreamingCommitCursorServer) error {
	return serveStream(s, stream, func(ctx context.Context, b *broker, first *pb.StreamingCommitCursorRequest) error {
		initial := first.GetInitial()
		if initial == nil {
			return host.Invalid("the first request must be an initial request")
		}
		sub, err := b.findSubscription(initial.Subscription, initial.Partition)
		if err != nil {
			return err
		}
		reply := &pb.StreamingCommitCursorResponse{Request: &pb.StreamingCommitCursorResponse_Initial{
			Initial: &pb.InitialCommitCursorResponse{},
		}}
		in := receive(ctx, s, func() (commit, error) { return b.nextCommit(ctx, stream) })
		for {
			if err := stream.Send(reply); err != nil {
				return err
			}
			commits, err := in.take(ctx)
			if err != nil {
				return err
			}
			if err := b.storeCommits(ctx, sub, initial.Partition, commits); err != nil {
				return err
			}
			reply = &pb.StreamingCommitCursorResponse{Request: &pb.StreamingCommitCursorResponse_Commit{
				Commit: &pb.SequencedCommitCursorResponse{AcknowledgedCommits: int64(len(commits))},
			}}
		}
	})
}

type commit struct {
	offset    int64
	loseReply bool
}

func (b *broker) nextCommit(ctx context.Context, stream pb.CursorService_StreamingCommitCursorServer) (commit, error) {
	req, err := stream.Recv()
	if err != nil {
		return commit{}, err
	}
	if req.GetCommit() == nil {
		return commit{}, host.Invalid("each request after the first must be a commit")
	}
	cursor := req.GetCommit().Cursor
	loseReply, err := b.Faults.Request(ctx, faults.LiteCommit, req.GetCommit())
	return commit{cursor.GetOffset(), loseReply}, cmp.Or(err, checkCursor(cursor))
}

func (b *broker) storeCommits(ctx context.Context, sub *subscription, partition int64, commits []commit) error {
	if err := faults.Delay(ctx, b.Faults.Switches().Latency); err != nil {
		return err
	}
	if err := b.commitCursor(ctx, sub, partition, commits[len(commits)-1].offset); err != nil {
		return err
	}
	if slices.ContainsFunc(commits, func(c commit) bool { return c.loseReply }) {
		return faults.ErrLostReply
	}
	return nil
}
