package ledger

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// findStored looks for a batch that the backend has stored at or after a position, and has not said where.
// It gives the entries, or nil unless it finds them all.
func (l *Log) findStored(ctx context.Context, b *batch, from pulsar.Position) (found []int64) {
	ctx, cancel := context.WithTimeout(ctx, CatchUpWait)
	defer cancel()
	if l.CatchUp(ctx) != nil {
		return nil
	}
	for offset, end := l.OffsetFrom(from), l.End().Offset; offset < end; {
		read, err := l.ReadFrom(ctx, offset, fillBytes)
		if err != nil {
			return nil
		}
		for i := range read {
			if read[i].Position.Ledger == from.Ledger && isSame(&read[i], &b.entries[len(found)]) {
				if found = append(found, read[i].Position.Entry); len(found) == len(b.entries) {
					return found
				}
			}
		}
		offset += int64(len(read))
	}
	return nil
}

func isSame(a, b *pulsar.Entry) bool {
	return a.PublishTime.Equal(b.PublishTime) && a.Producer == b.Producer && a.Key == b.Key && a.Size() == b.Size() && bytes.Equal(a.Payload, b.Payload)
}

// raiseSequences takes the sequence ids of messages that were read back. It needs the turn at writing.
func (l *Log) raiseSequences(ctx context.Context, b *batch, now time.Time) error {
	isNews := func(e pulsar.Entry) bool {
		return e.SequenceID != nil && now.Sub(e.PublishTime) < SequenceLife && !l.index.hasAcknowledged(e.Position.Entry)
	}
	if !l.env.Policies().Deduplication || !slices.ContainsFunc(b.entries, isNews) {
		return nil
	}
	unique, err := l.newDeduplicator(ctx, b, now)
	if err != nil {
		return err
	}
	// A message does not say that another tenant's worker sent it. Where that may be, a repeat is better than a loss.
	ambiguous := map[string]bool{}
	for series := range l.writer.sequences {
		if _, name, found := strings.Cut(series, "/"); found {
			ambiguous[name] = true
		}
	}
	for i := range b.entries {
		if entry := &b.entries[i]; isNews(*entry) && !ambiguous[entry.Producer] {
			unique.takes(entry.Producer, &entry.Message, Routing{})
		}
	}
	b.sequences = unique.published()
	return nil
}
