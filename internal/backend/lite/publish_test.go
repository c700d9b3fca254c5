package lite

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/testkit/backendtest"
)

func TestALostReplyStoresNothingTwiceAndInventsNoOffset(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.service.Faults().LoseNextReply("lite.PublishBatch")
	require.NoError(t, r.Publish(t.Context(), r.topic, backendtest.Entries(0, 2500)))

	r.service.Faults().LoseNextReply("lite.PublishBatch")
	offsets, err := r.append(2500, 2503)
	require.ErrorIs(t, err, backend.ErrUnavailable)
	assert.Nil(t, offsets)

	offsets, err = r.append(2503, 2504)
	require.NoError(t, err)
	assert.Equal(t, []int64{2503}, offsets)
	r.requireStoredOnce(2504)
}

func TestKeptStreamsFollowWhatWasDeletedAndMadeAgain(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	use := func() error {
		_, err := r.append(0, 3)
		return errors.Join(err, r.Commit(ctx, r.subscription, 2))
	}
	other := newBackend(t, Config{Endpoint: r.service.Addr()})
	remove := func() {
		require.NoError(t, other.DeleteSubscription(ctx, r.subscription))
		require.NoError(t, other.DeleteTopic(ctx, r.topic))
	}
	require.NoError(t, use())
	remove()
	require.NoError(t, other.CreateTopic(ctx, r.topic, time.Hour))
	require.NoError(t, other.CreateSubscription(ctx, r.topic, r.subscription))

	require.NoError(t, use())
	r.requireStoredOnce(3)
	cursors, err := r.Cursors(ctx, r.subscription)
	require.NoError(t, err)
	assert.Equal(t, map[int]int64{0: 2}, cursors)

	remove()
	assert.ErrorIs(t, use(), backend.ErrNotFound)
}

func TestAStreamThatBreaksInAPipelineIsResumed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.service.Faults().Set(google.Switches{Seed: 1, LiteGaps: 0.5})
	var batches atomic.Int32
	r.service.Faults().Intercept("lite.PublishBatch", func(context.Context, any) error {
		if batches.Add(1) == 3 {
			return status.Error(codes.Unavailable, "gone")
		}
		return nil
	})
	offsets, err := r.append(0, 12_000)
	// The break may cost the answers to the first two batches, and then their offsets are unknown.
	if _, stored := r.stored(); err == nil {
		assert.Equal(t, stored, offsets)
	} else {
		require.ErrorContains(t, err, "no longer tells their offsets")
	}
	r.requireStoredOnce(12_000)
}

func TestOnlyOffsetsThatLiteGaveAreBelieved(t *testing.T) {
	t.Parallel()
	at := func(offset int64) *pb.Cursor { return &pb.Cursor{Offset: offset} }
	type ranges = []*pb.MessagePublishResponse_CursorRange
	for name, c := range map[string]struct {
		sends    int
		response *pb.MessagePublishResponse
		want     []int64
	}{
		"a start alone":         {1, &pb.MessagePublishResponse{StartCursor: at(5)}, []int64{5, 6}},
		"a start after resends": {2, &pb.MessagePublishResponse{StartCursor: at(5)}, nil},
		"nothing":               {1, &pb.MessagePublishResponse{}, nil},
		"no answer to a batch":  {1, nil, nil},
		"a gap": {2, &pb.MessagePublishResponse{CursorRanges: ranges{
			{StartCursor: at(9), StartIndex: 1, EndIndex: 2}, {StartCursor: at(5), EndIndex: 1},
		}}, []int64{5, 9}},
		"one left out": {2, &pb.MessagePublishResponse{StartCursor: at(9), CursorRanges: ranges{{StartCursor: at(9), StartIndex: 1, EndIndex: 2}}}, nil},
		"too many":     {1, &pb.MessagePublishResponse{CursorRanges: ranges{{StartCursor: at(5), EndIndex: 3}}}, nil},
		"falling": {1, &pb.MessagePublishResponse{CursorRanges: ranges{
			{StartCursor: at(9), EndIndex: 1}, {StartCursor: at(5), StartIndex: 1, EndIndex: 2},
		}}, nil},
	} {
		b := group{offsets: []int64{unknownOffset, unknownOffset}, sends: c.sends}
		err := b.readOffsets(c.response)
		if err == nil {
			err = checkOffsets(b.offsets)
		}
		if c.want == nil {
			assert.ErrorIs(t, err, backend.ErrUnavailable, name)
		} else if assert.NoError(t, err, name) {
			assert.Equal(t, c.want, b.offsets, name)
		}
	}
}

func TestAStalledPublishFailsAndTheNextWorks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stall := r.service.Faults().Intercept("lite.PublishBatch", func(ctx context.Context, _ any) error {
		<-ctx.Done()
		return ctx.Err()
	})
	r.streaming.Timeout = 200 * time.Millisecond
	_, err := r.append(7, 8)
	require.ErrorIs(t, err, backend.ErrUnavailable)

	stall()
	r.streaming.Timeout = dataTimeout
	offsets, err := r.append(0, 2)
	require.NoError(t, err)
	payloads, stored := r.stored()
	assert.Equal(t, []string{"0", "1"}, payloads[len(payloads)-2:])
	assert.Equal(t, offsets, stored[len(stored)-2:])
}

func TestAnOutageIsReportedAndStreamsComeBackAfterIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := r.append(0, 2)
	require.NoError(t, err)
	require.NoError(t, r.Commit(t.Context(), r.subscription, 1))
	stream, err := r.OpenAt(t.Context(), r.topic, r.subscription, 2, backend.Window{})
	require.NoError(t, err)

	require.NoError(t, r.service.Stop(t.Context()))
	_, err = stream.Receive()
	require.ErrorIs(t, err, backend.ErrUnavailable)
	_, err = r.Head(t.Context(), r.topic, r.subscription)
	require.ErrorIs(t, err, backend.ErrUnavailable)

	startEmbedded(t, r.databaseURL, r.service.Addr())
	require.Eventually(t, func() bool { return r.Ping(t.Context()) == nil }, 30*time.Second, 10*time.Millisecond)
	offsets, err := r.append(2, 3) // In the session from before.
	require.NoError(t, err)
	assert.Equal(t, []int64{2}, offsets)
	require.NoError(t, r.Commit(t.Context(), r.subscription, 3))
	r.requireStoredOnce(3)
}

func TestStreamsAreSharedAndClosedWhenIdle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	open := func() int {
		_, publishing := r.publishers.Load()
		_, committing := r.cursors.Load()
		_, reading := r.subscribers.Load()
		return publishing + committing + reading
	}
	use := func(n int64) {
		_, err := r.append(n, n+1)
		require.NoError(t, err)
		require.NoError(t, r.Commit(t.Context(), backend.PartOf(r.subscription, 0), n))
		_, err = r.Head(t.Context(), r.topic, r.subscription)
		require.NoError(t, err)
	}
	use(0)
	use(1)
	require.Eventually(t, func() bool { return open() == 2 }, 30*time.Second, time.Millisecond)

	r.publishing.linger, r.committing.linger = time.Millisecond, time.Millisecond
	use(2)
	require.Eventually(t, func() bool { return open() == 0 }, 30*time.Second, time.Millisecond)
	use(3)
	r.requireStoredOnce(4)
}

func TestAReaderBehindAFullPartitionStartsAtTheOldest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.service.Faults().Set(google.Switches{LiteStorage: 10_000})
	for n := int64(0); n < 200; n += 10 {
		_, err := r.append(n, n+10)
		require.NoError(t, err)
	}
	oldest, err := r.Oldest(t.Context(), r.topic)
	require.NoError(t, err)
	_, offsets := r.stored()
	assert.Positive(t, oldest)
	assert.Equal(t, oldest, offsets[0])
}
