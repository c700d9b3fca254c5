package ledger

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// readBackWait is how long an acknowledgement waits for the index to show the messages.
	readBackWait = 2 * time.Second
	maxOwnSpans  = 1024
)

// storeNumbered publishes a batch of an index, and has it committed.
func (l *Log) storeNumbered(ctx context.Context, b *batch) error {
	x := l.index
	if l.env.Policies().Deduplication && b.hasSequences() {
		if err := l.resolveDoubts(ctx); err != nil {
			return err
		}
	}
	l.mu.Lock()
	before := l.positionAt(l.tail.End.Offset)
	before.Entry = max(x.next.Load(), x.head)
	l.mu.Unlock()
	committed, err := l.appendBatch(ctx, b)
	if errors.Is(err, backend.ErrOffsetsLost) {
		if entries := l.findStored(ctx, b, before); entries != nil {
			b.renumber(before.Ledger, entries)
			err = nil
		}
	}
	if committed || err != nil {
		return err
	}
	// The messages are stored and have their ids, so nothing that befalls the index may fail them.
	head := b.entries[len(b.entries)-1].Position.Entry + 1
	l.mu.Lock()
	l.noteHead(head)
	behind := l.behind()
	l.mu.Unlock()
	if behind < farBehind {
		limited, cancel := context.WithTimeout(ctx, readBackWait)
		defer cancel()
		_ = l.awaitIndexed(limited, head)
	}
	x.writing <- struct{}{}
	defer x.writing.release()
	// The commit has only their sequence ids left to store, but it also proves that the lease is still held.
	b.entries = nil
	l.commit(b)
	return nil
}

// appendBatch commits the batch too, if that continues the index.
func (l *Log) appendBatch(ctx context.Context, b *batch) (committed bool, err error) {
	x := l.index
	if err := x.writing.take(ctx); err != nil {
		return false, err
	}
	defer x.writing.release()
	if err := l.env.Journal.Err(); err != nil {
		return false, err
	}
	unique, err := l.number(ctx, b, pulsar.Position{Ledger: x.ledgerID, Entry: x.next.Load()})
	if err != nil {
		return false, err
	}
	if len(b.entries) == 0 {
		l.commit(b)
		return true, nil
	}
	entries, err := x.backend.Append(ctx, l.Resource, b.entries)
	if err != nil {
		x.doubts.Add(1)
		return false, err
	}
	if entries[0] < x.next.Load() {
		if err := l.restart(); err != nil {
			return false, err
		}
	}
	b.sequences = unique.published()
	b.renumber(x.ledgerID, entries)
	// The numbers rise, so only a run without a gap ends there.
	if entries[len(entries)-1] == x.next.Load()+int64(len(entries))-1 {
		l.commit(b)
		return true, nil
	}
	x.noteOwn(entries)
	return false, nil
}

func (b *batch) renumber(ledgerID int64, entries []int64) {
	stored := 0
	for _, p := range b.parts {
		for i := range p.positions {
			if p.positions[i] != pulsar.Duplicate {
				p.positions[i] = pulsar.Position{Ledger: ledgerID, Entry: entries[stored]}
				b.entries[stored].Position = p.positions[i]
				stored++
			}
		}
	}
}

func (x *index) noteOwn(entries []int64) {
	for _, entry := range entries {
		if last := len(x.own) - 1; last >= 0 && x.own[last].to == entry {
			x.own[last].to++
		} else {
			x.own = append(x.own, span{entry, entry + 1})
		}
	}
	x.own = slices.Delete(x.own, 0, max(len(x.own)-maxOwnSpans, 0))
}

// resolveDoubts indexes what publishes without an answer have stored, so that their repeats are known for such.
func (l *Log) resolveDoubts(ctx context.Context) error {
	x := l.index
	if x == nil {
		return nil
	}
	doubts := x.doubts.Load()
	if x.resolved.Load() >= doubts {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, CatchUpWait)
	defer cancel()
	err := l.CatchUp(ctx)
	if err == nil {
		x.resolved.Store(doubts)
	}
	return err
}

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
