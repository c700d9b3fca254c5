package pubsub

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestOffsetSetMatchesAPlainSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set offsetSet
		model := map[int64]bool{}
		offset := rapid.Int64Range(0, 60)
		for range rapid.IntRange(0, 20).Draw(t, "adds") {
			start := offset.Draw(t, "start")
			end := start + rapid.Int64Range(0, 6).Draw(t, "length")
			set.add(start, end)
			for o := start; o < end; o++ {
				model[o] = true
			}
		}
		for i := 1; i < len(set); i++ {
			require.Less(t, set[i-1].end, set[i].start)
		}
		limit := offset.Draw(t, "limit")
		kept := offsetSetOf(set.below(limit).pairs())
		for o := range int64(70) {
			require.Equal(t, model[o], set.nextMissing(o) != o)
			require.False(t, model[set.nextMissing(o)])
			require.Equal(t, model[o] && o < limit, kept.nextMissing(o) != o)
		}
	})
}

// modelMessage is Google's ordering rules, stated one message at a time.
type modelMessage struct {
	key         string
	holder      *holder
	delivered   bool
	sent, acked bool
	done        bool
}

type windowModel struct {
	window   *window
	messages []*modelMessage
	holders  []*holder
}

// lane returns the unfinished messages that keep order with the one at offset, and its place among them.
func (m *windowModel) lane(offset int64) (lane []*modelMessage, place int) {
	self := m.messages[offset]
	for _, other := range m.messages {
		if other == self || !other.done && self.key != "" && other.key == self.key {
			lane = append(lane, other)
		}
	}
	return lane, slices.Index(lane, self)
}

func (m *windowModel) publish(t *rapid.T) {
	b := &batch{first: int64(len(m.messages)), key: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "key")}
	for range rapid.IntRange(1, 3).Draw(t, "count") {
		b.messages = append(b.messages, make([]byte, 10))
		m.messages = append(m.messages, &modelMessage{key: b.key})
	}
	m.window.admit(b)
}

func (m *windowModel) mayDeliver(offset int64, h *holder) bool {
	lane, place := m.lane(offset)
	inOrder := !slices.ContainsFunc(lane[:place], func(o *modelMessage) bool { return !o.sent })
	elsewhere := slices.ContainsFunc(lane, func(o *modelMessage) bool { return o.holder != nil && o.holder != h })
	return !lane[place].done && !lane[place].sent && inOrder && !elsewhere
}

func (m *windowModel) deliver(t *rapid.T) {
	h := rapid.SampledFrom(m.holders).Draw(t, "holder")
	given, full := m.window.deliver(h, rapid.IntRange(1, 5).Draw(t, "count"), time.Unix(1, 0))
	for _, e := range given {
		require.True(t, m.mayDeliver(e.offset, h))
		*m.messages[e.offset] = modelMessage{key: m.messages[e.offset].key, holder: h, delivered: true, sent: true}
	}
	for offset := range m.messages {
		require.True(t, full || !m.mayDeliver(int64(offset), h), "message %d was left waiting", offset)
	}
}

func (m *windowModel) pick(t *rapid.T) int64 {
	if len(m.messages) == 0 {
		t.Skip()
	}
	return rapid.Int64Range(0, int64(len(m.messages)-1)).Draw(t, "offset")
}

func (m *windowModel) ack(t *rapid.T) {
	offset := m.pick(t)
	m.window.ack(offset)
	if m.messages[offset].delivered {
		m.finish(offset)
	}
}

func (m *windowModel) finish(offset int64) {
	m.messages[offset].acked, m.messages[offset].holder = true, nil
	lane, _ := m.lane(offset)
	for i := 0; i < len(lane) && lane[i].acked; i++ {
		lane[i].done = true
	}
}

func (m *windowModel) ackBelow(t *rapid.T) {
	limit := m.pick(t)
	m.window.ackBelow(limit)
	for offset := range limit {
		m.finish(offset)
	}
}

func (m *windowModel) nack(t *rapid.T) {
	offset := m.pick(t)
	if e := m.window.tracked[offset]; e != nil {
		m.window.release(e)
	}
	m.release(offset)
}

func (m *windowModel) release(offset int64) {
	if m.messages[offset].holder == nil {
		return
	}
	lane, place := m.lane(offset)
	for _, later := range lane[place:] {
		if later.sent {
			later.sent, later.acked, later.holder = false, false, nil
		}
	}
}

func (m *windowModel) expire(*rapid.T) {
	m.window.expire(time.Unix(1, 0))
	for offset := range m.messages {
		m.release(int64(offset))
	}
}

func (m *windowModel) check(t *rapid.T) {
	held, waiting := map[*holder]int64{}, 0
	for offset, message := range m.messages {
		require.Equal(t, message.done, m.window.acked.nextMissing(int64(offset)) != int64(offset), "message %d", offset)
		held[message.holder]++
		if !message.done && !message.sent {
			waiting++
		}
	}
	require.Equal(t, waiting, m.window.waiting)
	for _, h := range m.holders {
		require.Equal(t, held[h], h.messages)
		require.Equal(t, 10*held[h], h.bytes)
	}
	require.LessOrEqual(t, held[m.holders[0]], int64(3))
	require.LessOrEqual(t, held[m.holders[1]], int64(2))
}

func TestWindowFollowsTheOrderingRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &windowModel{window: newWindow(true, nil), holders: []*holder{{maxMessages: 3}, {maxBytes: 25}, {}}}
		t.Repeat(map[string]func(*rapid.T){
			"publish": m.publish, "deliver": m.deliver, "ack": m.ack, "ackBelow": m.ackBelow,
			"nack": m.nack, "expire": m.expire, "": m.check,
		})
	})
}

func TestThrottleChargesEachKeyAndForgetsIdleOnes(t *testing.T) {
	var th throttle
	now, a, b := time.Unix(100, 0), throttleKey{1, "a"}, throttleKey{1, "b"}
	require.Zero(t, th.charge(a, 3_000_000, now))
	require.Equal(t, 2*time.Second, th.charge(a, 2_000_000, now))
	require.Zero(t, th.charge(b, 1_000_000, now))
	require.Equal(t, time.Second, th.charge(a, 1_000_000, now.Add(2*time.Second)))
	require.Len(t, th.fullAt, 1)
}
