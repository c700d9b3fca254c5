package lite

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

const (
	clientIDBytes = 16
	// maxGroupBytes leaves room in a request for its own framing.
	maxGroupBytes = translate.MaxLiteRequestBytes - 1000
	// maxUnanswered bounds the groups in flight on a stream.
	maxUnanswered = 8
	// timePerByte is the least capacity of a partition, 4 MiB/s. A large call is slow, not stalled.
	timePerByte = time.Second / (4 << 20)
	// unknownOffset stands for a message that is stored, but whose offset Lite did not give.
	unknownOffset = -1
)

// publisher is a client id at one partition. Lite stores each of its sequence numbers once.
type publisher struct {
	stream   *duplex[pb.PublishRequest, pb.PublishResponse]
	clientID []byte
	// next is the sequence number of the first message that has had no answer.
	next int64
}

// forget gives the client id up. After a failure nobody knows which sequence numbers Lite has seen.
func (p *publisher) forget() {
	if p.stream != nil {
		p.stream.close()
	}
	*p = publisher{}
}

type group struct {
	entries []pulsar.Entry
	// offsets is this group's share of the call's.
	offsets []int64
	sends   int
}

// Publish implements backend.Backend. The entries must have passed translate.CheckLiteMessage.
func (b *Backend) Publish(ctx context.Context, topic string, entries []pulsar.Entry) error {
	_, err := b.store(ctx, topic, entries)
	return b.describe("publish to", topic, err)
}

// Append implements backend.Offsets. The entries must have passed translate.CheckLiteMessage.
func (b *Backend) Append(ctx context.Context, topic string, entries []pulsar.Entry) ([]int64, error) {
	offsets, err := b.store(ctx, topic, entries)
	if err == nil {
		err = checkOffsets(offsets)
	}
	if err != nil {
		return nil, b.describe("publish to", topic, err)
	}
	return offsets, nil
}

func checkOffsets(offsets []int64) error {
	for i, offset := range offsets {
		switch {
		case offset < 0:
			return backend.ErrOffsetsLost
		case i > 0 && offset <= offsets[i-1]:
			return protocolError("with offsets that do not rise")
		}
	}
	return nil
}

// store sends again, on a new stream with the same client id, what a broken one left unanswered.
func (b *Backend) store(ctx context.Context, topic string, entries []pulsar.Entry) ([]int64, error) {
	if len(entries) == 0 {
		return nil, ctx.Err()
	}
	offsets := slices.Repeat([]int64{unknownOffset}, len(entries))
	unanswered, bytes := split(entries, offsets)
	policy := remote.Policy{Timeout: b.streaming.Timeout + time.Duration(bytes)*timePerByte}
	return offsets, b.publishing.use(ctx, partOf(topic), func(p *publisher) error {
		send := func() error {
			err := policy.Run(ctx, func(attempt context.Context) error {
				if err := b.connectPublisher(attempt, topic, p); err != nil {
					return err
				}
				return p.stream.within(attempt, func() (err error) {
					unanswered, err = p.pipeline(unanswered)
					return err
				})
			})
			if err != nil {
				p.forget()
			}
			return err
		}
		wasKept := p.stream.isOpen()
		err := send()
		// A kept stream may be to a topic that has been deleted and made again since.
		if wasKept && errors.Is(err, backend.ErrNotFound) && offsets[0] == unknownOffset {
			unanswered, _ = split(entries, offsets)
			return send()
		}
		return err
	})
}

func split(entries []pulsar.Entry, offsets []int64) (groups []group, bytes int) {
	for len(entries) > 0 {
		count, size := remote.Fit(entries, translate.MaxLiteRequestMessages, maxGroupBytes,
			func(e *pulsar.Entry) int { return translate.LiteRequestBytes(&e.Message) })
		groups, bytes = append(groups, group{entries: entries[:count], offsets: offsets[:count]}), bytes+size
		entries, offsets = entries[count:], offsets[count:]
	}
	return groups, bytes
}

func (b *Backend) connectPublisher(attempt context.Context, topic string, p *publisher) (err error) {
	if p.stream.isOpen() {
		return nil
	}
	if p.clientID == nil {
		p.clientID = make([]byte, clientIDBytes)
		_, _ = rand.Read(p.clientID) // It never fails.
	} else {
		b.log.Debug("opening a publish stream again", "topic", topic)
	}
	to := route{"topic", b.TopicPath(topic), partitionOf(topic)}
	p.stream, _, err = connect[pb.PublishResponse](b.life, attempt, &b.publishers, (*api.PublisherClient).Publish, to,
		&pb.PublishRequest{RequestType: &pb.PublishRequest_InitialRequest{
			InitialRequest: &pb.InitialPublishRequest{Topic: to.path, Partition: to.partition, ClientId: p.clientID},
		}})
	return err
}

// pipeline sends groups ahead of their answers, and gives back those that got none.
func (p *publisher) pipeline(groups []group) ([]group, error) {
	for inFlight, sequence := 0, p.next; len(groups) > 0; groups, inFlight = groups[1:], inFlight-1 {
		for ; inFlight < min(len(groups), maxUnanswered); inFlight++ {
			next := &groups[inFlight]
			next.sends++
			if err := p.stream.send(next.request(sequence)); err != nil {
				return groups, err
			}
			sequence += int64(len(next.entries))
		}
		response, err := p.stream.receive()
		if err == nil {
			err = groups[0].readOffsets(response.GetMessageResponse())
		}
		if err != nil {
			return groups, err
		}
		p.next += int64(len(groups[0].entries))
	}
	return nil, nil
}

func (g *group) request(sequence int64) *pb.PublishRequest {
	messages := make([]*pb.PubSubMessage, len(g.entries))
	for i := range g.entries {
		messages[i] = translate.ToLite(&g.entries[i])
	}
	return &pb.PublishRequest{RequestType: &pb.PublishRequest_MessagePublishRequest{
		MessagePublishRequest: &pb.MessagePublishRequest{Messages: messages, FirstSequenceNumber: sequence},
	}}
}

// readOffsets leaves unknown those of the duplicates that Lite has left out of its ranges.
func (g *group) readOffsets(response *pb.MessagePublishResponse) error {
	if response == nil {
		return protocolError("a publish with something else")
	}
	ranges := response.GetCursorRanges()
	// The start cursor says nothing of which messages were duplicates, so it serves only where there can be none.
	if len(ranges) == 0 && g.sends == 1 && response.GetStartCursor() != nil {
		ranges = []*pb.MessagePublishResponse_CursorRange{{StartCursor: response.GetStartCursor(), EndIndex: int32(len(g.offsets))}}
	}
	for _, r := range ranges {
		start, end := int(r.GetStartIndex()), int(r.GetEndIndex())
		if start < 0 || end > len(g.offsets) {
			return protocolError("with offsets for messages that were not sent")
		}
		for i := start; i < end; i++ {
			g.offsets[i] = r.GetStartCursor().GetOffset() + int64(i-start)
		}
	}
	return nil
}
