package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/internal/testkit/modeltest"
	"github.com/pulsub/pulsub/store"
)

// model is a partition as a list of messages.
type model struct {
	*modeltest.Run
	topic    *modeltest.Topic
	policies policy.Effective
	// env and log are the present owner's.
	env ledger.Env
	log *ledger.Log

	// stored has every message that was committed. Those before start have been trimmed.
	stored     []record
	end        store.Point
	start      int
	terminated bool
	// highest is each producer's last stored message, as far as deduplication remembers it.
	highest map[string]record
	// sequenceIDs are the producers' own counters, and sent counts all messages.
	sequenceIDs map[string]int64
	sent        int
}

type record struct {
	pulsar.Entry
	before store.Point
}

// request is a call of Append and its outcome.
type request struct {
	client    pulsar.Client
	messages  []*pulsar.Message
	chain     *ledger.Chain
	positions []pulsar.Position
	err       error
}

func TestTheLedgerKeepsItsRules(t *testing.T) {
	t.Parallel()
	modeltest.Check(t, 40, func(r *modeltest.Run) {
		m := &model{
			Run: r, topic: r.NewTopic(0), policies: policy.Effective{Deduplication: r.OneIn(2)},
			highest: map[string]record{}, sequenceIDs: map[string]int64{},
		}
		m.load()
		defer func() { closeOwner(m.env, m.log) }()
		steps := append(slices.Repeat([]func(){m.publish}, 6), m.reload, m.trim, m.rewind, m.wait, m.suspendDeduplication)
		for range 25 {
			modeltest.Pick(r.Dice, steps...)()
			m.checkLookups()
		}
		m.Tracef("terminate")
		require.NoError(m, m.log.Terminate())
		m.terminated = true
		for _, step := range []func(){m.publish, m.reload, m.publish} {
			step()
			require.True(m, m.log.IsTerminated())
		}
	})
}

func (m *model) load() {
	m.env = ledger.Env{Effective: func() *policy.Effective { return &m.policies }}
	m.log = m.topic.Load(&m.env)[0]
}

func closeOwner(env ledger.Env, log *ledger.Log) {
	log.Close()
	env.Journal.End()
}

func (m *model) reload() {
	m.Tracef("reload")
	closeOwner(m.env, m.log)
	m.load()
}

// wait lets a sequence id outlast one pause, and not two.
func (m *model) wait() {
	m.Tracef("wait")
	time.Sleep(ledger.SequenceLife * 2 / 3)
}

var large = map[string]string{"padding": strings.Repeat(" ", 400<<10)}

// newRequest has a few messages, or more messages or bytes than one call to the backend takes. A named producer may go
// back to ids that it has used.
func (m *model) newRequest(name string) *request {
	r := &request{client: pulsar.Client{Name: name, Named: name != ""}}
	count, properties := m.Between(1, 8), modeltest.Pick(m.Dice, nil, nil, large)
	if properties == nil && m.OneIn(40) {
		count = m.Between(900, 1200)
	}
	if m.OneIn(3) {
		m.sequenceIDs[name] = max(m.sequenceIDs[name]-int64(m.Between(1, 6)), 0)
	}
	for range count {
		m.sent++
		r.messages = append(r.messages, &pulsar.Message{
			Payload: fmt.Appendf(nil, "%d%*s", m.sent, m.Between(0, 99), ""), Properties: properties, SequenceID: new(m.sequenceIDs[name]),
		})
		m.sequenceIDs[name]++
	}
	return r
}

// publish has several requests in flight while the backend or the database fails, callers give up, or the topic moves.
func (m *model) publish() {
	trouble := modeltest.Pick(m.Dice, "none", "none", "backend", "backend", "database", "impatience", "fenced", "closed")
	m.Tracef("publish, trouble: %s", trouble)
	switch m.topic.Backend.SetFaults(modeltest.Faults{Copies: 5}); trouble {
	case "backend":
		m.topic.Backend.SetFaults(modeltest.Faults{Copies: 5, FailedPublishes: 3})
	case "database":
		m.topic.Database.FailCommits(3)
	}
	requests, waits := make([]*request, m.Between(1, 6)), make([]func() ([]pulsar.Position, error), 0, 6)
	chains := map[string]*ledger.Chain{"ada": {}}
	voids := m.watchVoids()
	for i := range requests {
		time.Sleep(time.Duration(m.Between(0, 5)) * time.Millisecond)
		patience := time.Hour
		if trouble == "impatience" && m.OneIn(2) {
			patience = time.Duration(m.Between(0, 50)) * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(m.Context(), patience)
		defer cancel()
		r := m.newRequest(modeltest.Pick(m.Dice, "", "ada", "bob"))
		requests[i], r.chain = r, chains[r.client.Name]
		waits = append(waits, m.log.Append(ctx, r.client, r.messages, ledger.Routing{}, r.chain).Wait)
	}
	time.Sleep(time.Duration(m.Between(0, 20)) * time.Millisecond)
	env, log := m.env, m.log
	switch trouble {
	case "fenced":
		m.load()
	case "closed":
		m.reload()
	}
	for i, r := range requests {
		r.positions, r.err = waits[i]()
		m.Tracef("    %q from id %d: %d of %d acknowledged: %v", r.client.Name, *r.messages[0].SequenceID, len(r.positions), len(r.messages), r.err)
		require.Equal(m, r.err == nil, len(r.positions) == len(r.messages), "a request has all its positions, or else an error")
		if m.terminated && trouble != "impatience" {
			require.ErrorIs(m, r.err, pulsar.ErrTerminated)
		} else if trouble == "none" {
			require.NoError(m, r.err)
		}
	}
	time.Sleep(10 * time.Second) // What a caller has given up on may still be in flight.
	require.Zero(m, log.Pending())
	m.topic.Database.FailCommits(0)
	if log != m.log {
		closeOwner(env, log)
	} else if env.Journal.Err() != nil {
		m.reload()
	}
	entries := m.readNew()
	for _, entry := range entries {
		if _, wasVoid := voids.Load(entry.Position); wasVoid {
			m.Fatalf("%s was void, so a subscription has dropped it, and now it is committed", entry.Position)
		}
	}
	m.checkRequests(requests, entries, trouble == "none" || trouble == "backend")
}

// watchVoids collects the positions from now on that the present owner calls void at any time.
func (m *model) watchVoids() *sync.Map {
	log, voids := m.log, &sync.Map{}
	earlier := len(m.topic.Backend.Stored(log.Resource))
	log.Watch(m, func() {
		for _, arrival := range m.topic.Backend.Stored(log.Resource)[earlier:] {
			if _, standing := log.Locate(arrival.Position); standing == ledger.Void {
				voids.Store(arrival.Position, true)
			}
		}
	})
	return voids
}

// readNew reads the partition as a subscription would: it takes what the backend has, and asks the ledger about each.
// It gives the messages that are new, in order.
func (m *model) readNew() []pulsar.Entry {
	known, end := int64(len(m.stored)), m.log.End().Offset
	require.GreaterOrEqual(m, end, known, "committed messages are gone")
	found := make([]pulsar.Entry, end)
	for _, arrival := range m.topic.Backend.Stored(m.log.Resource) {
		offset, standing := m.log.Locate(arrival.Position)
		if standing == ledger.Pending {
			m.Fatalf("%s is pending, though nothing is in flight", arrival.Position)
		}
		if standing == ledger.Committed {
			if found[offset].Payload != nil && !slices.Equal(found[offset].Payload, arrival.Payload) {
				m.Fatalf("%s names two messages", arrival.Position)
			}
			found[offset] = arrival.Entry
		}
	}
	for offset := int64(m.start); offset < end; offset++ {
		if found[offset].Payload == nil || (offset < known && found[offset].Position != m.stored[offset].Position) {
			m.Fatalf("the message at offset %d is missing or has changed", offset)
		}
	}
	return found[known:]
}

// checkRequests wants the new entries to be the requests' messages in order, but for duplicates and for all
// from the first failed one of a request or a chain on. If failures are certain, only what was acknowledged is stored.
func (m *model) checkRequests(requests []*request, entries []pulsar.Entry, certain bool) {
	require.False(m, m.terminated && len(entries) > 0, "a terminated partition has grown")
	broken := map[*ledger.Chain]bool{}
	for _, r := range requests {
		for i, message := range r.messages {
			stored := len(entries) > 0 && slices.Equal(entries[0].Payload, message.Payload)
			duplicate, acknowledged := m.isDuplicate(r.client, message), i < len(r.positions)
			if !stored && !duplicate && !acknowledged {
				broken[r.chain] = r.chain != nil
				break
			}
			switch {
			case stored && broken[r.chain]:
				m.Fatalf("%q, id %d, is stored behind a failed message of its chain", r.client.Name, *message.SequenceID)
			case stored == duplicate:
				m.Fatalf("%q, id %d: stored: %t, duplicate: %t", r.client.Name, *message.SequenceID, stored, duplicate)
			case duplicate && acknowledged && r.positions[i] != pulsar.Duplicate, stored && acknowledged && r.positions[i] != entries[0].Position:
				m.Fatalf("%q, id %d, was acknowledged with the wrong position %s", r.client.Name, *message.SequenceID, r.positions[i])
			case stored && !acknowledged && certain:
				m.Fatalf("%q, id %d, has failed and is stored", r.client.Name, *message.SequenceID)
			case stored:
				m.add(r.client, entries[0])
				entries = entries[1:]
			}
		}
	}
	require.Zero(m, len(entries), "messages are stored out of order, or behind a failed one")
	require.Equal(m, m.end, m.log.End())
}

func (m *model) isDuplicate(client pulsar.Client, message *pulsar.Message) bool {
	last, known := m.highest[client.Name]
	return m.policies.Deduplication && known && *message.SequenceID <= *last.SequenceID && time.Since(last.PublishTime) < ledger.SequenceLife
}

// add wants positions to rise, and times never to fall.
func (m *model) add(client pulsar.Client, entry pulsar.Entry) {
	if len(m.stored) > 0 {
		last, at := m.stored[len(m.stored)-1], entry.Position
		follows := at == pulsar.Position{Ledger: last.Position.Ledger, Entry: last.Position.Entry + 1} || (at.Ledger > last.Position.Ledger && at.Entry == 0)
		if !follows || entry.PublishTime.Before(last.PublishTime) {
			m.Fatalf("%s of %s cannot follow %s of %s", at, entry.PublishTime, last.Position, last.PublishTime)
		}
	}
	added := record{Entry: entry, before: m.end}
	m.stored, m.end = append(m.stored, added), store.Point{Offset: m.end.Offset + 1, Bytes: m.end.Bytes + int64(entry.Size())}
	if client.Named {
		m.highest[client.Name] = added
	}
}

// suspendDeduplication stores a named producer's messages without it, which has the partition forget all sequence ids.
func (m *model) suspendDeduplication() {
	if !m.policies.Deduplication {
		return
	}
	m.Tracef("publish without deduplication")
	m.policies.Deduplication = false
	m.topic.Backend.SetFaults(modeltest.Faults{})
	r := m.newRequest("ada")
	r.positions, r.err = m.log.Append(m.Context(), r.client, r.messages, ledger.Routing{}, nil).Wait()
	require.NoError(m, r.err)
	m.checkRequests([]*request{r}, m.readNew(), true)
	m.policies.Deduplication, m.highest = true, map[string]record{}
}

func (m *model) pointAt(offset int) store.Point {
	if offset == len(m.stored) {
		return m.end
	}
	return m.stored[offset].before
}

// firstKept is the point before the first message from the start on for which a condition holds.
func (m *model) firstKept(holds func(record) bool) store.Point {
	return m.pointAt(max(m.start, sort.Search(len(m.stored), func(i int) bool { return holds(m.stored[i]) })))
}

// trim never moves the start back.
func (m *model) trim() {
	offset := m.Between(0, len(m.stored))
	m.Tracef("trim to %d", offset)
	require.NoError(m, m.log.Trim(m.Context(), m.pointAt(offset)))
	m.start = max(m.start, offset)
	require.Empty(m, m.readNew())
}

// rewind must bring every message from an offset on, whatever the backend's clock says, and none from long before it.
func (m *model) rewind() {
	if m.start == len(m.stored) {
		return
	}
	offset := m.Between(m.start, len(m.stored)-1)
	m.Tracef("rewind to %d", offset)
	require.NoError(m, m.topic.Backend.Seek(m.Context(), m.log.Resource, time.Now().Add(time.Hour)))
	require.NoError(m, m.log.Rewind(m.Context(), m.log.Resource, int64(offset), ledger.RewindOptions{}))
	acked := m.topic.Backend.Acked(m.log.Resource)
	for i, arrival := range m.topic.Backend.Stored(m.log.Resource) {
		at, standing := m.log.Locate(arrival.Position)
		wanted, old := standing == ledger.Committed && at >= int64(offset), m.stored[offset].PublishTime.Sub(arrival.PublishTime) > time.Minute
		if (wanted && acked[i]) || (old && !acked[i]) {
			m.Fatalf("%s: wanted: %t, acknowledged at the backend: %t", arrival.Position, wanted, acked[i])
		}
	}
}

// checkLookups finds some messages by offset, by position, by time and by size.
func (m *model) checkLookups() {
	require.Equal(m, []store.Point{m.pointAt(m.start), m.end}, []store.Point{m.log.Start(), m.log.End()})
	for i := 0; i < 3 && m.start < len(m.stored); i++ {
		r := m.stored[m.Between(m.start, len(m.stored)-1)]
		since, within := r.PublishTime.Add(time.Duration(m.Between(-1, 1))*time.Millisecond), m.end.Bytes-r.before.Bytes+int64(m.Between(-1, 1))

		point, published, atErr := m.log.At(m.Context(), r.before.Offset)
		firstSince, sinceErr := m.log.FirstSince(m.Context(), since)
		firstWithin, withinErr := m.log.FirstWithin(m.Context(), within)

		require.NoError(m, errors.Join(atErr, sinceErr, withinErr))
		require.Equal(m, r.before, point)
		require.Equal(m, r.PublishTime, published)
		require.Equal(m, r.Position, m.log.PositionAt(r.before.Offset))
		require.Equal(m, r.before.Offset, m.log.OffsetFrom(r.Position))
		require.Equal(m, m.firstKept(func(other record) bool { return !other.PublishTime.Before(since) }), firstSince)
		require.Equal(m, m.firstKept(func(other record) bool { return m.end.Bytes-other.before.Bytes <= within }), firstWithin)
	}
}
