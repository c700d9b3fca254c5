package dispatch_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestMain(m *testing.M) {
	// The command line can ask for another seed, and for more.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "6", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value)
	}
	os.Exit(pgtest.Main(m))
}

type published struct {
	id       string
	position pulsar.Position
	millis   int64
}

// reading is what a subscription has done with each message, by offset.
type reading struct {
	name  string
	acked map[int]bool
	// out has the receipt of each message that was received and not settled.
	out map[int]string
}

// topicList is a topic as a list. Messages before start have been truncated.
type topicList struct {
	*testing.T
	srv      *pulsubtest.Server
	topic    string
	messages []published
	start    int
	readings []*reading
}

func payloadAt(offset int) string { return fmt.Sprintf("m%04d", offset) }

func (m *topicList) call(t *rapid.T, status int, method, path string, body any) pulsubtest.Reply {
	reply := m.srv.Do(method, m.topic+path, body)
	require.Equal(t, status, reply.Status, "%s %s: %s", method, path, reply.Body)
	return reply
}

func (m *topicList) anyReading(t *rapid.T) (r *reading, path string) {
	r = m.readings[rapid.IntRange(0, len(m.readings)-1).Draw(t, "subscription")]
	return r, "/subscription/" + r.name
}

func (m *topicList) anyOffset(t *rapid.T) int {
	return len(m.messages) - rapid.IntRange(1, len(m.messages)).Draw(t, "from the end")
}

// anyPosition gives a request's body, and the offset of the message that it names, or with excluded of the next.
func (m *topicList) anyPosition(t *rapid.T) (body map[string]any, offset, excluded int) {
	offset, excluded = m.anyOffset(t), rapid.IntRange(0, 1).Draw(t, "excluded")
	position := m.messages[offset].position
	return map[string]any{"ledgerId": position.Ledger, "entryId": position.Entry, "excluded": excluded == 1}, offset, excluded
}

// anyTime gives a time near a message's, and the first retained offset from then on.
func (m *topicList) anyTime(t *rapid.T) (millis int64, offset int) {
	millis = m.messages[m.anyOffset(t)].millis + rapid.Int64Range(-1, 1).Draw(t, "shift")
	return millis, max(m.start, sort.Search(len(m.messages), func(i int) bool { return m.messages[i].millis >= millis }))
}

func (m *topicList) backlog(r *reading) (offsets []int) {
	for offset := range m.messages {
		if !r.acked[offset] {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func (r *reading) passBefore(end int) {
	for offset := range end {
		r.acked[offset] = true
	}
}

func (m *topicList) restartAt(r *reading, offset int) {
	r.acked, r.out = map[int]bool{}, map[int]string{}
	r.passBefore(max(offset, m.start))
}

func (m *topicList) publish(t *rapid.T) {
	payloads := make([]string, rapid.IntRange(1, 12).Draw(t, "count"))
	for i := range payloads {
		payloads[i] = payloadAt(len(m.messages) + i)
	}
	ids := m.srv.Publish(m.topic, payloads...)
	at, err := time.Parse(time.RFC3339, m.call(t, 200, "GET", "/examinemessage", nil).Header.Get("X-Pulsar-publish-time"))
	require.NoError(t, err)
	for _, id := range ids {
		m.messages = append(m.messages, published{id: id, position: pulsubtest.ParseID(m, id).Position, millis: at.UnixMilli()})
	}
}

func (m *topicList) receive(t *rapid.T) {
	r, _ := m.anyReading(t)
	m.receiveUpTo(t, r, rapid.IntRange(1, 8).Draw(t, "max"))
}

func (m *topicList) receiveUpTo(t *rapid.T, r *reading, most int) (more bool) {
	owed := slices.DeleteFunc(m.backlog(r), func(offset int) bool { return r.out[offset] != "" })
	batch := m.srv.Receive(m.topic+"/subscription/"+r.name, fmt.Sprintf("max=%d&deadline=600&wait=%d", most, min(len(owed), 1)*30))
	require.Equal(t, len(owed) > 0, len(batch.Messages) > 0, "owed %v, got %v", owed, batch.Messages)
	require.LessOrEqual(t, len(batch.Messages), min(most, len(owed)))
	for i, got := range batch.Messages {
		require.Equal(t, m.messages[owed[i]].id+payloadAt(owed[i]), got.MessageID+got.Payload)
		r.out[owed[i]] = batch.Receipt
	}
	return len(owed) > len(batch.Messages)
}

// settle commits or rolls back a part of one batch.
func (m *topicList) settle(t *rapid.T) {
	r, path := m.anyReading(t)
	if len(r.out) == 0 {
		m.receiveUpTo(t, r, 6)
	}
	if len(r.out) == 0 {
		return
	}
	out := slices.Sorted(maps.Keys(r.out))
	chosen := rapid.SliceOfN(rapid.SampledFrom(out), 1, 4).Draw(t, "offsets")
	verb, receipt := rapid.SampledFrom([]string{"commit", "commit", "rollback"}).Draw(t, "verb"), r.out[chosen[0]]
	var ids []string
	for _, offset := range chosen {
		if r.out[offset] == receipt {
			ids, r.acked[offset] = append(ids, m.messages[offset].id), r.acked[offset] || verb == "commit"
			delete(r.out, offset)
		}
	}
	m.call(t, 204, "POST", path+"/"+verb, map[string]any{"receipt": receipt, "messageIds": ids})
}

func (m *topicList) skip(t *rapid.T) {
	r, path := m.anyReading(t)
	count, backlog := rapid.IntRange(0, 8).Draw(t, "count"), m.backlog(r)
	m.call(t, 204, "POST", fmt.Sprint(path, "/skip/", count), nil)
	for _, offset := range backlog[:min(count, len(backlog))] {
		r.acked[offset] = true
	}
}

func (m *topicList) clear(t *rapid.T) {
	r, path := m.anyReading(t)
	m.call(t, 204, "POST", path+"/skip_all", nil)
	r.passBefore(len(m.messages))
}

func (m *topicList) expire(t *rapid.T) {
	r, path := m.anyReading(t)
	body, offset, excluded := m.anyPosition(t)
	m.call(t, 204, "POST", path+"/expireMessages", body)
	r.passBefore(offset + 1 - excluded)
}

func (m *topicList) resetToPosition(t *rapid.T) {
	r, path := m.anyReading(t)
	body, offset, excluded := m.anyPosition(t)
	m.call(t, 204, "POST", path+"/resetcursor", body)
	m.restartAt(r, offset+excluded)
}

func (m *topicList) resetToTime(t *rapid.T) {
	r, path := m.anyReading(t)
	millis, offset := m.anyTime(t)
	m.call(t, 204, "POST", fmt.Sprint(path, "/resetcursor/", millis), nil)
	m.restartAt(r, offset)
}

func (m *topicList) subscribe(t *rapid.T) {
	if len(m.readings) == 2 {
		m.call(t, 204, "DELETE", "/subscription/second", nil)
	}
	body, offset, excluded := m.anyPosition(t)
	m.call(t, 204, "PUT", "/subscription/second", body)
	m.readings = append(m.readings[:1], &reading{name: "second"})
	m.restartAt(m.readings[1], offset+excluded)
}

// requireMessage takes an offset outside the retained messages for none.
func (m *topicList) requireMessage(t *rapid.T, path string, offset int) {
	if offset < m.start || offset >= len(m.messages) {
		m.call(t, 404, "GET", path, nil)
		return
	}
	reply := m.call(t, 200, "GET", path, nil)
	require.Equal(t, m.messages[offset].position.String()+payloadAt(offset), reply.Header.Get("X-Pulsar-Message-ID")+reply.Body)
}

func (m *topicList) peek(t *rapid.T) {
	r, path := m.anyReading(t)
	backlog := append(m.backlog(r), len(m.messages))
	place := rapid.IntRange(1, len(backlog)).Draw(t, "place")
	m.requireMessage(t, fmt.Sprint(path, "/position/", place), backlog[place-1])
}

func (m *topicList) examine(t *rapid.T) {
	if m.start == len(m.messages) {
		m.call(t, 412, "GET", "/examinemessage", nil)
		return
	}
	place := rapid.IntRange(1, len(m.messages)-m.start+1).Draw(t, "place")
	m.requireMessage(t, fmt.Sprint("/examinemessage?initialPosition=earliest&messagePosition=", place), m.start+place-1)
	m.requireMessage(t, fmt.Sprint("/examinemessage?initialPosition=latest&messagePosition=", place), len(m.messages)-place)
}

func (m *topicList) get(t *rapid.T) {
	offset := m.anyOffset(t)
	position := m.messages[offset].position
	m.requireMessage(t, fmt.Sprintf("/ledger/%d/entry/%d", position.Ledger, position.Entry), offset)
}

func (m *topicList) positionFrom(path string) pulsar.Position {
	var id struct{ LedgerID, EntryID int64 }
	m.srv.JSON("GET", m.topic+path, nil, &id)
	return pulsar.Position{Ledger: id.LedgerID, Entry: id.EntryID}
}

func (m *topicList) ids(t *rapid.T) {
	last := m.messages[len(m.messages)-1].position
	require.Equal(t, last, m.positionFrom("/lastMessageId"))
	millis, offset := m.anyTime(t)
	want := pulsar.Position{Ledger: last.Ledger, Entry: last.Entry + 1}
	if offset < len(m.messages) {
		want = m.messages[offset].position
	}
	require.Equal(t, want, m.positionFrom(fmt.Sprint("/messageid/", millis)))
}

func (m *topicList) truncate(t *rapid.T) {
	m.call(t, 204, "DELETE", "/truncate", nil)
	m.start = len(m.messages)
	for _, r := range m.readings {
		r.passBefore(m.start)
	}
}

func (m *topicList) reload(t *rapid.T) {
	if rapid.Bool().Draw(t, "restart") {
		m.srv.Restart()
	} else {
		m.call(t, 204, "PUT", "/unload", nil)
	}
	for _, r := range m.readings {
		clear(r.out)
	}
}

func (m *topicList) check(t *rapid.T) {
	figures, size := m.srv.Stats(m.topic), len(payloadAt(0))
	require.EqualValues(t, (len(m.messages)-m.start)*size, figures.StorageSize)
	for _, r := range m.readings {
		require.EqualValues(t, len(m.backlog(r)), figures.Subscriptions[r.name].MsgBacklog, r.name)
	}
}

func TestCursorCommandsMatchAListOfMessages(t *testing.T) {
	srv, topics := pulsubtest.Start(t), 0
	rapid.Check(t, func(rt *rapid.T) {
		srv.PubSub.Faults().Set(faults.Switches{
			Seed: rapid.Uint64().Draw(rt, "faults"), Duplicates: 0.2, ShortPulls: 0.5, Shuffle: true, LateSeeks: 200 * time.Millisecond,
		})
		topics++
		m := &topicList{T: t, srv: srv, topic: srv.CreateTopic(fmt.Sprint("t", topics), 0, "first"), readings: []*reading{{name: "first"}}}
		m.restartAt(m.readings[0], 0)
		m.publish(rt)
		rt.Repeat(map[string]func(*rapid.T){
			"": m.check, "add": m.publish, "publish": m.publish, "receive": m.receive, "acknowledge": m.settle, "settle": m.settle,
			"skip": m.skip, "clear": m.clear, "expire": m.expire, "reset to a position": m.resetToPosition, "reset to a time": m.resetToTime,
			"subscribe": m.subscribe, "peek": m.peek, "examine": m.examine, "get": m.get, "ids": m.ids, "truncate": m.truncate, "reload": m.reload,
		})
		for _, r := range m.readings {
			for more := true; more; {
				more = m.receiveUpTo(rt, r, 1000)
			}
		}
		m.call(rt, 204, "DELETE", "?force=true", nil)
	})
}
