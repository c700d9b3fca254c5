package lite

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ackTimeout is how long a client may keep partitions that it has lost.
const ackTimeout = 30 * time.Second

// assigner shares a subscription's partitions among its clients. A partition goes to its next
// client only after the last has acknowledged the loss, or is gone.
type assigner struct {
	changed event

	mu      sync.Mutex
	members []*member // by age
	holders map[int64]*member
}

type member struct {
	clientID string
	// assigned was sent last, and is sorted.
	assigned []int64
}

// join replaces an earlier stream of the same client, which the client has given up.
func (a *assigner) join(clientID string) *member {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.changed.fire()
	joined := &member{clientID: clientID}
	if i := slices.IndexFunc(a.members, func(m *member) bool { return m.clientID == clientID }); i >= 0 {
		a.members[i] = joined
	} else {
		a.members = append(a.members, joined)
	}
	return joined
}

func (a *assigner) leave(m *member) {
	a.mu.Lock()
	a.members = slices.DeleteFunc(a.members, func(other *member) bool { return other == m })
	m.assigned = nil
	a.mu.Unlock()
	a.release(m)
}

// release frees the partitions that m holds but is no longer assigned.
func (a *assigner) release(m *member) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.changed.fire()
	maps.DeleteFunc(a.holders, func(partition int64, holder *member) bool {
		_, kept := slices.BinarySearch(m.assigned, partition)
		return holder == m && !kept
	})
}

// assign gives m those of its share that are free or its own, and says whether that is a change.
func (a *assigner) assign(m *member, partitions int64) (changed bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	rank := slices.Index(a.members, m)
	if rank < 0 {
		return false, status.Error(codes.Aborted, "the client has opened a newer stream")
	}
	if a.holders == nil {
		a.holders = map[int64]*member{}
	}
	var share []int64
	for partition := int64(rank); partition < partitions; partition += int64(len(a.members)) {
		if cmp.Or(a.holders[partition], m) == m {
			a.holders[partition] = m
			share = append(share, partition)
		}
	}
	changed = !slices.Equal(share, m.assigned)
	m.assigned = share
	return changed, nil
}

// AssignPartitions sends a client its partitions whenever they change, one unacknowledged assignment at a time.
func (s *Service) AssignPartitions(stream pb.PartitionAssignmentService_AssignPartitionsServer) error {
	return serveStream(s, stream, func(ctx context.Context, b *broker, first *pb.PartitionAssignmentRequest) error {
		initial := first.GetInitial()
		if len(initial.GetClientId()) != clientIDBytes {
			return host.Invalid("the first request must be an initial request with a client_id of %d bytes", clientIDBytes)
		}
		sub, err := b.subscriptions.get(initial.Subscription)
		if err != nil {
			return err
		}
		m := sub.clients.join(string(initial.ClientId))
		defer sub.clients.leave(m)
		return keepAssigned(ctx, stream, receive(ctx, s, stream.Recv), sub, m)
	})
}

func keepAssigned(
	ctx context.Context, stream pb.PartitionAssignmentService_AssignPartitionsServer,
	in *inbox[*pb.PartitionAssignmentRequest], sub *subscription, m *member,
) error {
	var overdue <-chan time.Time // nil unless an acknowledgement is awaited
	for first := true; ; first = false {
		regrouped, grown, deleted := sub.clients.changed.next(), sub.topic.changed.next(), sub.changed.next()
		if sub.config.Load() == nil {
			return errSubscriptionDeleted
		}
		if overdue == nil {
			changed, err := sub.clients.assign(m, sub.topic.partitionCount())
			if err == nil && (changed || first) {
				overdue = time.After(ackTimeout)
				err = stream.Send(&pb.PartitionAssignment{Partitions: m.assigned})
			}
			if err != nil {
				return err
			}
		}
		select {
		case req, ok := <-in.items:
			if !ok {
				return in.err
			}
			if req.GetAck() == nil || overdue == nil {
				return host.Invalid("each request after the first must be the ack of one assignment")
			}
			overdue = nil
			sub.clients.release(m)
		case <-overdue:
			return status.Errorf(codes.DeadlineExceeded, "the assignment was not acknowledged within %v", ackTimeout)
		case <-regrouped:
		case <-grown:
		case <-deleted:
		case <-ctx.Done():
			return ended(ctx)
		}
	}
}
