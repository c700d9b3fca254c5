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
	"github.com/pulsub/pulsub/store"
)

const (
	// readBackWait is how long an acknowledgement waits for the index to show the messages.
	readBackWait = 2 * time.Second
	maxOwnSpans  = 1024
)

func (x *LiteIndex) store(ctx context.Context, g *group) error {
	if x.env.Policies().Deduplication && g.hasSequences() {
		if err := x.resolveUnanswered(ctx); err != nil {
			return err
		}
	}
	x.mu.Lock()
	before := x.positionAt(x.tail.End.Offset)
	before.Entry = max(x.next.Load(), x.head)
	x.mu.Unlock()
	committed, err := x.appendGroup(ctx, g)
	if errors.Is(err, backend.ErrOffsetsLost) {
		if entries := x.findStored(ctx, g, before); entries != nil {
			g.renumber(before.Ledger, entries)
			err = nil
		}
	}
	if committed || err != nil {
		return err
	}
	// The messages are stored and have their ids, so nothing that befalls the index may fail them.
	head := g.entries[len(g.entries)-1].Position.Entry + 1
	x.mu.Lock()
	x.noteHead(head)
	behind := x.behind()
	x.mu.Unlock()
	if behind < farBehind {
		limited, cancel := context.WithTimeout(ctx, readBackWait)
		defer cancel()
		_ = x.awaitIndexed(limited, head)
	}
	x.lockWriting()
	defer x.writing.Release(1)
	// The commit has only their sequence ids left to store, but it also proves that the lease is still held.
	g.entries = nil
	x.commit(g)
	return nil
}

// appendGroup commits the group too, if that continues the index.
func (x *LiteIndex) appendGroup(ctx context.Context, g *group) (committed bool, err error) {
	if err := x.writing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer x.writing.Release(1)
	if err := x.env.Journal.Err(); err != nil {
		return false, err
	}
	unique, err := x.number(ctx, g, pulsar.Position{Ledger: x.ledgerID, Entry: x.next.Load()})
	if err != nil {
		return false, err
	}
	if len(g.entries) == 0 {
		x.commit(g)
		return true, nil
	}
	entries, err := x.backend.Append(ctx, x.Resource, g.entries)
	if err != nil {
		x.unanswered.Add(1)
		return false, err
	}
	if entries[0] < x.next.Load() {
		if err := x.restart(); err != nil {
			return false, err
		}
	}
	g.sequences = unique.published()
	g.renumber(x.ledgerID, entries)
	// The numbers rise, so only a run without a gap ends there.
	if entries[len(entries)-1] == x.next.Load()+int64(len(entries))-1 {
		x.commit(g)
		return true, nil
	}
	x.noteOwn(entries)
	return false, nil
}

// commit starts a run at each gap in the numbers. It needs the lock on writing.
func (x *LiteIndex) commit(g *group) {
	end, next := x.writer.tail.End, x.next.Load()
	for i := range g.entries {
		entry := &g.entries[i]
		if entry.Position.Entry != next {
			g.runs = append(g.runs, store.Ledger{PartitionID: x.id, ID: x.ledgerID, First: end, FirstEntry: entry.Position.Entry, OpenedAt: time.Now()})
		}
		end, next = moved(end, store.Point{Offset: 1, Bytes: int64(entry.Size())}), entry.Position.Entry+1
	}
	x.next.Store(next)
	x.Log.commit(g)
}

func (g *group) renumber(ledgerID int64, entries []int64) {
	stored := 0
	for _, p := range g.parts {
		for i := range p.positions {
			if p.positions[i] != pulsar.Duplicate {
				p.positions[i] = pulsar.Position{Ledger: ledgerID, Entry: entries[stored]}
				g.entries[stored].Position = p.positions[i]
				stored++
			}
		}
	}
}

func (x *LiteIndex) noteOwn(entries []int64) {
	for _, entry := range entries {
		if last := len(x.own) - 1; last >= 0 && x.own[last].to == entry {
			x.own[last].to++
		} else {
			x.own = append(x.own, span{entry, entry + 1})
		}
	}
	x.own = slices.Delete(x.own, 0, max(len(x.own)-maxOwnSpans, 0))
}

// resolveUnanswered indexes what publishes without an answer have stored, so that their repeats are known for such.
func (x *LiteIndex) resolveUnanswered(ctx context.Context) error {
	unanswered := x.unanswered.Load()
	if x.resolved.Load() >= unanswered {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, CatchUpWait)
	defer cancel()
	err := x.catchUp(ctx)
	if err == nil {
		x.resolved.Store(unanswered)
	}
	return err
}

// findStored looks for a group that the backend has stored at or after a position, and has not said where.
// It gives the entries, or nil unless it finds them all.
func (x *LiteIndex) findStored(ctx context.Context, g *group, from pulsar.Position) (found []int64) {
	ctx, cancel := context.WithTimeout(ctx, CatchUpWait)
	defer cancel()
	if x.catchUp(ctx) != nil {
		return nil
	}
	for offset, end := x.OffsetFrom(from), x.End().Offset; offset < end; {
		read, err := x.ReadFrom(ctx, offset, fillBytes)
		if err != nil {
			return nil
		}
		for i := range read {
			if read[i].Position.Ledger == from.Ledger && isSame(&read[i], &g.entries[len(found)]) {
				if found = append(found, read[i].Position.Entry); len(found) == len(g.entries) {
					return found
				}
			}
		}
		offset += int64(len(read))
	}
	return nil
}

// raiseSequences takes the sequence ids of messages that were read back. It needs the lock on writing.
func (x *LiteIndex) raiseSequences(ctx context.Context, g *group, now time.Time) error {
	isNews := func(e pulsar.Entry) bool {
		return e.SequenceID != nil && now.Sub(e.PublishTime) < SequenceLife && !x.hasAcknowledged(e.Position.Entry)
	}
	if !x.env.Policies().Deduplication || !slices.ContainsFunc(g.entries, isNews) {
		return nil
	}
	unique, err := x.newDeduplicator(ctx, g, now)
	if err != nil {
		return err
	}
	// A message does not say that another tenant's worker sent it. Where that may be, a repeat is better than a loss.
	ambiguous := map[string]bool{}
	for series := range x.writer.sequences {
		if _, name, found := strings.Cut(series, "/"); found {
			ambiguous[name] = true
		}
	}
	for i := range g.entries {
		if entry := &g.entries[i]; isNews(*entry) && !ambiguous[entry.Producer] {
			unique.takes(entry.Producer, &entry.Message, Routing{})
		}
	}
	g.sequences = unique.published()
	return nil
}

func isSame(a, b *pulsar.Entry) bool {
	return a.PublishTime.Equal(b.PublishTime) && a.Producer == b.Producer && a.Key == b.Key && a.Size() == b.Size() && bytes.Equal(a.Payload, b.Payload)
}
