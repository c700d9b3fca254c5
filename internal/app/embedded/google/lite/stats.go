package lite

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// ComputeHeadCursor returns the offset after the last message that was ever published.
func (s *Service) ComputeHeadCursor(_ context.Context, req *pb.ComputeHeadCursorRequest) (*pb.ComputeHeadCursorResponse, error) {
	p, err := s.broker.Load().findPartition(req.Topic, req.Partition)
	if err != nil {
		return nil, err
	}
	return &pb.ComputeHeadCursorResponse{HeadCursor: &pb.Cursor{Offset: p.extent().head.offset}}, nil
}

// ComputeMessageStats sums up the retained messages of a range. An end that is unset or negative is the head.
func (s *Service) ComputeMessageStats(_ context.Context, req *pb.ComputeMessageStatsRequest) (*pb.ComputeMessageStatsResponse, error) {
	b := s.broker.Load()
	p, err := b.findPartition(req.Topic, req.Partition)
	if err != nil {
		return nil, err
	}
	e, err := b.retained(p)
	if err != nil {
		return nil, err
	}
	from, to := max(req.StartCursor.GetOffset(), e.start.offset), e.head.offset
	if req.EndCursor != nil && req.EndCursor.Offset >= 0 {
		to = min(to, req.EndCursor.Offset)
	}
	sum, err := b.summarize(p, from, to)
	reply := &pb.ComputeMessageStatsResponse{MessageCount: sum.count, MessageBytes: sum.bytes}
	if sum.count > 0 {
		reply.MinimumPublishTime = timestamppb.New(time.UnixMicro(sum.published))
		reply.MinimumEventTime = timestamppb.New(time.UnixMicro(sum.event))
	}
	return reply, err
}

// summary has the earliest publish and event time of its messages.
type summary struct{ count, bytes, published, event int64 }

// summarize takes whole rows from the index, and opens only the two that the range may cut.
func (b *broker) summarize(p *partition, from, to int64) (summary, error) {
	sum := summary{published: math.MaxInt64, event: math.MaxInt64}
	if from >= to {
		return sum, nil
	}
	const query = `
		SELECT coalesce(sum(end_offset - first_offset), 0)::bigint, coalesce(sum(end_byte - first_byte), 0)::bigint,
			coalesce(min(published_at), $4), coalesce(min(earliest_event), $4),
			coalesce(min(first_offset), $3), coalesce(max(end_offset), $3)
		FROM pulsub_local.lite_batches WHERE partition_id = $1 AND end_offset > $2 AND end_offset <= $3 AND first_offset >= $2`
	var wholeFrom, wholeTo int64
	err := b.db.Query(query, []any{p.id, from, to, int64(math.MaxInt64)},
		[]any{&sum.count, &sum.bytes, &sum.published, &sum.event, &wholeFrom, &wholeTo}, func() error { return nil })
	if err != nil {
		return sum, err
	}
	err = cmp.Or(b.addCutRows(&sum, p, from, wholeFrom), b.addCutRows(&sum, p, wholeTo, to))
	return sum, err
}

func (b *broker) addCutRows(sum *summary, p *partition, from, to int64) error {
	for from < to {
		row, err := b.batchFrom(p, from)
		if err != nil || row == nil || row.start.offset >= to {
			return err
		}
		first, end := max(from, row.start.offset), min(to, row.end().offset)
		events, err := row.eventTimes(first, end)
		if err != nil {
			return err
		}
		sum.count += end - first
		sum.bytes += row.at(end).bytes - row.at(first).bytes
		sum.published = min(sum.published, row.published)
		sum.event = min(sum.event, slices.MinFunc(events, time.Time.Compare).UnixMicro())
		from = end
	}
	return nil
}

// ComputeTimeCursor returns the first retained message at or after a time, or no cursor.
func (s *Service) ComputeTimeCursor(_ context.Context, req *pb.ComputeTimeCursorRequest) (*pb.ComputeTimeCursorResponse, error) {
	b := s.broker.Load()
	p, err := b.findPartition(req.Topic, req.Partition)
	if err = cmp.Or(err, checkTimeTarget(req.Target)); err != nil {
		return nil, err
	}
	e, err := b.retained(p)
	if err != nil {
		return nil, err
	}
	offset, err := b.findTime(p, e, req.Target)
	if err != nil || offset == e.head.offset {
		return &pb.ComputeTimeCursorResponse{}, err
	}
	return &pb.ComputeTimeCursorResponse{Cursor: &pb.Cursor{Offset: offset}}, nil
}

func checkTimeTarget(target *pb.TimeTarget) error {
	if !cmp.Or(target.GetPublishTime(), target.GetEventTime()).IsValid() {
		return host.Invalid("the target must have a publish_time or an event_time in the years 1 to 9999")
	}
	return nil
}

// findTime returns the first offset of e at or after the target, or else its head.
func (b *broker) findTime(p *partition, e extent, target *pb.TimeTarget) (int64, error) {
	if e.isEmpty() {
		return e.head.offset, nil
	}
	if at := target.GetPublishTime(); at != nil {
		// Publish times are whole microseconds, so the target rounds up.
		return b.firstPublishedFrom(p, e, at.AsTime().Add(time.Microsecond-1).UnixMicro())
	}
	at := target.GetEventTime().AsTime().Truncate(time.Microsecond)
	// The second row is for when the match in the first has been dropped.
	rows, err := b.selectBatches(`SELECT first_offset, first_byte, published_at, messages FROM pulsub_local.lite_batches
		WHERE partition_id = $1 AND end_offset > $2 AND end_offset <= $3 AND latest_event >= $4 ORDER BY end_offset LIMIT 2`,
		p.id, e.start.offset, e.head.offset, at.UnixMicro())
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		from := max(row.start.offset, e.start.offset)
		events, err := row.eventTimes(from, row.end().offset)
		if i := slices.IndexFunc(events, func(t time.Time) bool { return !t.Before(at) }); err != nil || i >= 0 {
			return from + int64(i), err
		}
	}
	return e.head.offset, nil
}

func (b *broker) firstPublishedFrom(p *partition, e extent, at int64) (int64, error) {
	// "+ 0" keeps the planner on the index by time.
	const query = `SELECT first_offset FROM pulsub_local.lite_batches
		WHERE partition_id = $1 AND published_at >= $2 AND end_offset + 0 > $3 ORDER BY published_at, end_offset LIMIT 1`
	offset := e.head.offset
	err := b.db.Query(query, []any{p.id, max(at, e.oldest), e.start.offset}, []any{&offset}, func() error { return nil })
	return min(max(offset, e.start.offset), e.head.offset), err
}
