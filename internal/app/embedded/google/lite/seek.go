package lite

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// SeekSubscription fixes a target in every partition, and resets the open streams. A cursor moves only when
// its subscriber comes back, since that first flushes its old commits. The operation is done once all have.
func (s *Service) SeekSubscription(_ context.Context, req *pb.SeekSubscriptionRequest) (*longrunningpb.Operation, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	sub, err := b.subscriptions.get(req.Name)
	if err != nil {
		return nil, err
	}
	targets, err := b.seekTargets(sub.topic, req)
	if err != nil {
		return nil, err
	}
	abort, err := b.endSeek(sub, status.Error(codes.Aborted, "a newer seek has replaced this one"))
	if err != nil {
		return nil, err
	}
	sought := sub.config.Load().Name
	metadata, err := anypb.New(&pb.OperationMetadata{CreateTime: timestamppb.New(b.now()), Target: sought, Verb: "seek"})
	if err != nil {
		return nil, err
	}
	operation := &longrunningpb.Operation{
		Name:     fmt.Sprintf("%s/%s/seek-%016x", path.Dir(path.Dir(sought)), operationsCollection, host.NewID()),
		Metadata: metadata,
	}
	return operation, b.save(operation, 0, sub.id, func() {
		b.operations.put(operation.Name, operation)
		sub.seek = operation
		sub.mu.Lock()
		sub.seekTo = targets
		sub.seeks++
		sub.mu.Unlock()
		sub.changed.fire()
	}, func(g *storage.Group) {
		abort(g)
		for partition, offset := range targets {
			g.Exec(`INSERT INTO pulsub_local.lite_cursors (subscription_id, partition, seek_to) VALUES ($1, $2, $3)
				ON CONFLICT (subscription_id, partition) DO UPDATE SET seek_to = $3`, sub.id, partition, offset)
		}
	})
}

func (b *broker) seekTargets(t *topic, req *pb.SeekSubscriptionRequest) (map[int64]int64, error) {
	named := req.GetNamedTarget()
	if named != pb.SeekSubscriptionRequest_HEAD && named != pb.SeekSubscriptionRequest_TAIL {
		if err := checkTimeTarget(req.GetTimeTarget()); err != nil {
			return nil, err
		}
	}
	if t.config.Load() == nil {
		return nil, status.Error(codes.FailedPrecondition, "the subscription's topic was deleted")
	}
	targets := map[int64]int64{}
	for number := range t.partitionCount() {
		targets[number] = 0
	}
	for number, p := range t.usedPartitions() {
		e, err := b.retained(p)
		switch {
		case err != nil:
		case named == pb.SeekSubscriptionRequest_HEAD:
			targets[number] = e.head.offset
		case named == pb.SeekSubscriptionRequest_TAIL:
			targets[number] = e.start.offset
		default:
			targets[number], err = b.findTime(p, e, req.GetTimeTarget())
		}
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// interruption says why a stream that began after so many seeks must end, if it must.
func (sub *subscription) interruption(seeks int) error {
	if sub.config.Load() == nil {
		return errSubscriptionDeleted
	}
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if sub.seeks != seeks {
		return resetSignal()
	}
	return nil
}

func resetSignal() error {
	reset, err := status.New(codes.Aborted, "the subscription was sought: reconnect at the committed cursor").
		WithDetails(&errdetails.ErrorInfo{Reason: "RESET", Domain: "pubsublite.googleapis.com"})
	return cmp.Or(err, reset.Err())
}

func (sub *subscription) pendingSeek(partition int64) (target int64, pending bool, seeks int) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	target, pending = sub.seekTo[partition]
	return target, pending, sub.seeks
}

// reactToSeek moves the cursor if a seek waits for this partition, and returns how many seeks have begun.
// A client that asks for another location than the cursor has missed the signal, and gets it now.
func (b *broker) reactToSeek(sub *subscription, partition int64, location *pb.SeekRequest) (int, error) {
	if _, pending, seeks := sub.pendingSeek(partition); !pending {
		return seeks, nil
	}
	if location.GetNamedTarget() != pb.SeekRequest_COMMITTED_CURSOR {
		return 0, resetSignal()
	}
	b.admin.Lock()
	defer b.admin.Unlock()
	target, pending, seeks := sub.pendingSeek(partition)
	if !pending || sub.config.Load() == nil {
		return seeks, nil
	}
	finish, err := b.endSeek(sub, nil)
	if err != nil {
		return 0, err
	}
	return seeks, b.commit(func(g *storage.Group) {
		sub.stageCommit(g, partition, target)
		g.Exec(`UPDATE pulsub_local.lite_cursors SET seek_to = NULL WHERE subscription_id = $1 AND partition = $2`, sub.id, partition)
		if len(sub.seekTo) == 1 { // It changes only under broker.admin.
			finish(g)
		}
		g.OnCommit(func() {
			sub.mu.Lock()
			defer sub.mu.Unlock()
			delete(sub.seekTo, partition)
		})
	})
}

// endSeek returns the stage that ends the subscription's operation, if it has one, with outcome.
func (b *broker) endSeek(sub *subscription, outcome error) (func(*storage.Group), error) {
	if sub.seek == nil {
		return func(*storage.Group) {}, nil
	}
	done, metadata, response := proto.CloneOf(sub.seek), &pb.OperationMetadata{}, &anypb.Any{}
	if err := done.Metadata.UnmarshalTo(metadata); err != nil {
		return nil, err
	}
	metadata.EndTime = timestamppb.New(b.now())
	if err := cmp.Or(done.Metadata.MarshalFrom(metadata), response.MarshalFrom(&pb.SeekSubscriptionResponse{})); err != nil {
		return nil, err
	}
	done.Done, done.Result = true, &longrunningpb.Operation_Response{Response: response}
	if outcome != nil {
		done.Result = &longrunningpb.Operation_Error{Error: status.Convert(outcome).Proto()}
	}
	encoded, err := proto.Marshal(done)
	return func(g *storage.Group) {
		g.Exec(`UPDATE pulsub_local.lite_resources SET config = $2 WHERE name = $1`, done.Name, encoded)
		g.OnCommit(func() {
			b.operations.put(done.Name, done)
			sub.seek = nil
		})
	}, err
}

// GetOperation returns the state of a seek.
func (s *Service) GetOperation(_ context.Context, req *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	return s.broker.Load().operations.get(req.Name)
}

// ListOperations returns a page of a location's seeks, by name.
func (s *Service) ListOperations(
	_ context.Context, req *longrunningpb.ListOperationsRequest,
) (*longrunningpb.ListOperationsResponse, error) {
	if req.Filter != "" {
		return nil, status.Error(codes.Unimplemented, "the local Pub/Sub Lite does not implement filter: leave it unset")
	}
	page, token, err := s.broker.Load().operations.list(req.Name, req)
	return &longrunningpb.ListOperationsResponse{Operations: page, NextPageToken: token}, err
}
