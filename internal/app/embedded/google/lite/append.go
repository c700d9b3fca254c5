package lite

import (
	"math"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

const (
	// rowBytes bounds a row, except one of a single message.
	rowBytes = mib
	// framingBytes is about what a stored message takes beyond its size.
	framingBytes = 48
	// maxGap is the most offsets that the switch lite-gaps skips at once.
	maxGap = 10
)

// publisher is what deduplication remembers of a client in a partition.
type publisher struct{ nextSequence, activeAt int64 }

// stageAppend gives offsets to the messages that the client has not sent before, and fills in the replies.
func (b *broker) stageAppend(g *storage.Group, p *partition, clientID string, group []*publication) error {
	if p.topic.closed {
		return status.Error(codes.NotFound, "the topic was deleted")
	}
	if !p.hasRow {
		p.hasRow = true
		g.Exec(`INSERT INTO pulsub_local.lite_partitions (id, topic_id, number) VALUES ($1, $2, $3)`, p.id, p.topic.id, p.number)
		g.OnCommit(func() { b.logs.Store(p.id, p) })
	}
	p.newest = max(p.newest, b.now().UnixMicro())
	a := appender{broker: b, group: g, partition: p}
	a.message.Cursor, a.message.PublishTime = &pb.Cursor{}, timestamppb.New(time.UnixMicro(p.newest))
	for _, next := range group {
		a.coming += int(next.size) + len(next.Messages)*framingBytes
	}
	sequence := p.publishers[clientID].nextSequence
	for _, next := range group {
		duplicates, count := int64(0), int64(len(next.Messages))
		if clientID != "" {
			duplicates = min(max(sequence-next.FirstSequenceNumber, 0), count)
			sequence = max(sequence, next.FirstSequenceNumber+count)
		}
		next.reply = a.addAll(next.Messages, int(duplicates))
	}
	a.endRow()
	if clientID != "" {
		p.publishers[clientID] = publisher{sequence, p.newest}
		g.Exec(`INSERT INTO pulsub_local.lite_publishers VALUES ($1, $2, $3, $4) ON CONFLICT (partition_id, client_id)
			DO UPDATE SET next_sequence = $3, active_at = $4`, p.id, []byte(clientID), sequence, p.newest)
	}
	return nil
}

// appender packs messages into rows, whichever requests they came in.
type appender struct {
	*broker
	group     *storage.Group
	partition *partition
	coming    int // about how many bytes are still to be added
	message   pb.SequencedMessage

	row                        *batch
	earliestEvent, latestEvent int64
}

// addAll leaves the first messages, which are duplicates, out of the log and of the reply.
func (a *appender) addAll(messages []*pb.PubSubMessage, duplicates int) *pb.MessagePublishResponse {
	gapAt := -1
	if a.Faults.Chance(a.Faults.Switches().LiteGaps) {
		gapAt = a.Faults.IntN(len(messages))
	}
	reply := &pb.MessagePublishResponse{StartCursor: &pb.Cursor{Offset: -1}}
	var run *pb.MessagePublishResponse_CursorRange
	for i := duplicates; i < len(messages); i++ {
		if i == gapAt {
			a.endRow()
			a.partition.next.offset += 1 + int64(a.Faults.IntN(maxGap))
			run = nil
		}
		if run == nil {
			run = &pb.MessagePublishResponse_CursorRange{StartIndex: int32(i), EndIndex: int32(i)}
			run.StartCursor = &pb.Cursor{Offset: a.partition.next.offset}
			reply.CursorRanges = append(reply.CursorRanges, run)
		}
		a.add(messages[i])
		run.EndIndex++
	}
	if duplicates == 0 {
		reply.StartCursor = reply.CursorRanges[0].StartCursor
	}
	return reply
}

func (a *appender) add(m *pb.PubSubMessage) {
	p := a.partition
	a.message.Cursor.Offset, a.message.Message, a.message.SizeBytes = p.next.offset, m, messageSize(m)
	room := int(a.message.SizeBytes) + framingBytes
	if a.row != nil && p.next.bytes-a.row.start.bytes+a.message.SizeBytes > rowBytes {
		a.endRow()
	}
	if a.row == nil {
		a.row = &batch{start: p.next, published: p.newest, encoded: make([]byte, 0, min(a.coming, max(room, rowBytes+rowBytes/16)))}
		a.earliestEvent, a.latestEvent = math.MaxInt64, math.MinInt64
	}
	a.row.add(&a.message)
	a.coming -= room
	event := eventTime(&a.message).UnixMicro()
	a.earliestEvent, a.latestEvent = min(a.earliestEvent, event), max(a.latestEvent, event)
	p.next = a.row.end()
}

func (a *appender) endRow() {
	b, p, row := a.broker, a.partition, a.row
	if row == nil {
		return
	}
	a.row = nil
	end := row.end()
	a.group.Exec(`INSERT INTO pulsub_local.lite_batches VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		p.id, row.start.offset, end.offset, row.start.bytes, end.bytes, row.published, a.earliestEvent, a.latestEvent, row.encoded)
	a.group.OnCommit(func() {
		p.mu.Lock()
		if p.committed.isEmpty() {
			p.committed.oldest = row.published
		}
		p.committed.head = end
		p.mu.Unlock()
		b.tail.add(p, row)
		p.grown.fire()
	})
}
