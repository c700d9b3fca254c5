package owner

import (
	"cmp"
	"context"
	"math"
	"sort"
	"time"

	"github.com/pulsub/pulsub/internal/broker/pace"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// MaxStreams bounds a replica's open range reads. One that is busy holds about 3 MiB, and one that waits nothing.
	MaxStreams = 2048
	// readMessages bounds one read of messages so small that readBytes would not.
	readMessages = 4096
)

// Range is the messages of a partition from one mark up to another.
type Range struct {
	Partition int
	From      Mark
	// To is nil for a stream that follows the partition.
	To *Mark
	// MaxMessages and MaxBytes bound a Chunk, but for its first message.
	MaxMessages, MaxBytes int
	// AllowLoss skips what is no longer there, which else is a refusal of the kind Lost.
	AllowLoss bool
}

// Chunk is consecutive messages from an offset. Lineage is that of the mark after each of them.
type Chunk struct {
	Offset  int64
	Lineage string
	// Entries is empty if the stream has skipped, and the rest is then the mark at which it goes on.
	Entries []*pulsar.Entry
}

// Stream reads a Range. It is for one goroutine.
type Stream struct {
	ranges *Ranges
	topic  *Topic
	history
	wanted   Range
	budget   *pace.Budget
	next, to int64
	skipped  bool
	news     chan struct{}
}

// Open checks a range. The caller must close the stream.
func (r *Ranges) Open(ctx context.Context, source Source, wanted Range) (s *Stream, err error) {
	err = r.on(ctx, source, func(at reading) error {
		from, to := Marks{wanted.Partition: wanted.From}, Marks{wanted.Partition: *cmp.Or(wanted.To, &wanted.From)}
		if err := at.prepareToLocate(ctx, from, to); err != nil {
			return err
		}
		if err := at.checkPartition(wanted.Partition, wanted.AllowLoss); err != nil {
			return err
		}
		s = &Stream{ranges: r, topic: at.topic, history: at.histories[wanted.Partition], wanted: wanted, news: make(chan struct{}, 1)}
		if s.log == nil {
			return nil // All of it is lost, so the stream is complete.
		}
		s.budget = cmp.Or(at.subscription.Budget(s.log.Index), &pace.Budget{})
		return s.place(ctx)
	})
	if err != nil {
		return nil, err
	}
	if r.streams.Add(1) > MaxStreams {
		r.streams.Add(-1)
		return nil, pulsar.Refuse(pulsar.Unavailable, "The replica has the limit of %d range reads open already: retry", MaxStreams)
	}
	if s.log != nil && wanted.To == nil {
		s.log.Watch(s, s.signal)
	}
	return s, nil
}

func (s *Stream) place(ctx context.Context) (err error) {
	wanted := s.wanted
	if s.next, err = s.locate(wanted.From, wanted.AllowLoss); err != nil {
		return err
	}
	if s.to = math.MaxInt64; wanted.To != nil {
		if s.to, err = s.locate(*wanted.To, wanted.AllowLoss); err != nil {
			return err
		}
		if s.to < s.next && !wanted.AllowLoss {
			return pulsar.Refuse(pulsar.Invalid, "The range ends at offset %d, before its start at %d", s.to, s.next)
		}
	}
	if s.next < s.to {
		s.next, err = s.retained(ctx, s.next, wanted.AllowLoss)
	}
	s.skipped = s.next != wanted.From.Offset || !s.owns(wanted.From)
	return err
}

func (s *Stream) signal() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// Complete tells whether Next has given all of the range.
func (s *Stream) Complete() bool { return s.next >= s.to && !s.skipped }

// Next gives the next messages of a stream that is not complete. It gives none if leave fires, or the topic
// is let go, before there are any: the reader should then open another stream.
func (s *Stream) Next(ctx context.Context, leave <-chan time.Time) ([]Chunk, error) {
	if s.skipped {
		s.skipped = false
		return []Chunk{{Offset: s.next, Lineage: s.mark(s.next).Lineage}}, nil
	}
	for {
		select {
		case <-leave:
			return nil, nil
		case <-s.topic.clients.gone:
			return nil, nil
		default:
		}
		var poll <-chan time.Time
		if to := min(s.to, s.log.End().Offset, s.next+readMessages); s.next < to {
			if entries, err := s.topic.readPaced(ctx, s.log, s.budget, s.next, to); len(entries) > 0 || err != nil {
				return s.split(entries), err
			}
			poll = time.After(paceEvery)
		} else if s.topic.isIndexed() {
			glanceForReader(s.log)
			poll = time.After(readerPoll)
		}
		select {
		case <-poll:
		case <-s.news:
		case <-s.topic.clients.gone:
		case <-leave:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// split cuts what was read at the reader's limits and between ledgers. Reading less would cost more calls.
func (s *Stream) split(entries []*pulsar.Entry) (chunks []Chunk) {
	for len(entries) > 0 {
		count, room := 1, s.wanted.MaxBytes-entries[0].Size()
		for count < min(len(entries), s.wanted.MaxMessages) {
			if room -= entries[count].Size(); room < 0 {
				break
			}
			count++
		}
		first := s.log.PositionAt(s.next).Ledger
		count = max(sort.Search(count, func(i int) bool { return s.log.PositionAt(s.next+int64(i)).Ledger != first }), 1)
		chunks = append(chunks, Chunk{Offset: s.next, Lineage: s.mark(s.next + 1).Lineage, Entries: entries[:count]})
		s.next, entries = s.next+int64(count), entries[count:]
	}
	return chunks
}

// Close must be called once.
func (s *Stream) Close() {
	if s.log != nil && s.wanted.To == nil {
		s.log.Watch(s, nil)
	}
	s.ranges.streams.Add(-1)
}
