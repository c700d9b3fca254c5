package dispatch

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// regroup follows a change of the connected consumers.
func (s *Subscription) regroup() {
	for _, f := range s.feeds {
		f.regroup()
	}
	s.announce()
}

func (f *feed) regroup() {
	f.group = slices.DeleteFunc(slices.Clone(f.sub.attached), func(c *Consumer) bool { return !pulsar.Overlap(c.partition, f.log.Index) })
	slices.SortStableFunc(f.group, func(a, b *Consumer) int { return cmp.Compare(a.options.Priority, b.options.Priority) })
	if f.sub.streaming != nil && len(f.group) > 0 {
		f.startStream()
	}
	was := f.active
	if f.active = f.pickActive(); was == f.active {
		return
	}
	if was != nil {
		// The new consumer must see these before any later message.
		was.recallIf(func(m *message) bool { return m.feed == f })
	}
	f.reconsiderDelays()
}

func (f *feed) kind() Type {
	if len(f.group) == 0 {
		return Shared
	}
	return f.group[0].options.Type
}

// pickActive gives the one reader of a partition. As in Pulsar, that is the first to connect on a plain
// topic; partitions are dealt among the consumers of the highest priority, in order of name.
func (f *feed) pickActive() *Consumer {
	if !f.kind().hasOneReader() {
		return nil
	}
	best := slices.DeleteFunc(slices.Clone(f.group), func(c *Consumer) bool { return c.options.Priority != f.group[0].options.Priority })
	if f.log.Index < 0 {
		return best[0]
	}
	slices.SortStableFunc(best, func(a, b *Consumer) int { return cmp.Compare(a.options.Client.Name, b.options.Client.Name) })
	return best[f.log.Index%len(best)]
}

// assignQuantum is how many messages a partition gives before the next one does.
const assignQuantum = 32

// assign pushes what is available to the consumers that have permits.
func (s *Subscription) assign() {
	if s.draining || !slices.ContainsFunc(s.attached, (*Consumer).hasRoom) {
		return
	}
	for feeds := s.feedsRoundRobin(s.feeds); len(feeds) > 0; {
		feeds = slices.DeleteFunc(feeds, func(f *feed) bool {
			assigned := f.assign()
			if assigned > 0 {
				s.firstFeed, _ = s.find(f.log.Index + 1)
			}
			return assigned < assignQuantum
		})
	}
}

func (c *Consumer) hasRoom() bool { return c.permits > 0 && !c.isBlocked() }

func (c *Consumer) isBlocked() bool { return len(c.out) >= c.sub.maxUnacked(c.options.Type) }

func (f *feed) assign() (assigned int) {
	if f.kind() == KeyShared {
		assigned = f.assignByKey(&f.returned)
		return assigned + f.assignByKey(&f.ready)
	}
	for ; assigned < assignQuantum && f.available() > 0; assigned++ {
		c := f.active
		if c == nil {
			c = f.leastRecentlyServed()
		}
		if c == nil || !c.hasRoom() {
			break
		}
		c.give(f.next())
	}
	return assigned
}

// leastRecentlyServed goes round the consumers of the highest priority that has room.
func (f *feed) leastRecentlyServed() (next *Consumer) {
	for _, c := range f.group {
		if next != nil && c.options.Priority != next.options.Priority {
			break
		}
		if c.hasRoom() && (next == nil || c.servedAt < next.servedAt) {
			next = c
		}
	}
	return next
}

func (c *Consumer) give(m *message) {
	m.feed.lend(m)
	c.sub.served++
	c.servedAt, m.holder, c.out[m.id()] = c.sub.served, c, m
	c.permits--
	c.queue = append(c.queue, m)
	c.signal()
}

// assignByKey passes over a message whose consumer has no room, or whose key is still out at the consumer
// that had it before. All later messages of that key are passed over for the same reason, so its order holds.
func (f *feed) assignByKey(queue *[]*message) (assigned int) {
	withRoom := 0
	for _, c := range f.group {
		if c.hasRoom() {
			withRoom++
		}
	}
	kept := 0
	for i, m := range *queue {
		if withRoom == 0 || !f.isOpen() {
			// What was passed over moves up to the untouched rest, which may be long.
			copy((*queue)[i-kept:], (*queue)[:kept])
			clear((*queue)[:i-kept])
			*queue = (*queue)[i-kept:]
			return assigned
		}
		c := f.consumerOf(m)
		if c == nil || !c.hasRoom() || !f.keys.hold(m, c) {
			(*queue)[kept] = m
			kept++
			continue
		}
		c.give(m)
		if assigned++; !c.hasRoom() {
			withRoom--
		}
	}
	clear((*queue)[kept:])
	*queue = (*queue)[:kept]
	return assigned
}

var keySeed = maphash.MakeSeed()

// consumerOf uses rendezvous hashing, so that a consumer that comes or goes moves only its own share of the keys.
func (f *feed) consumerOf(m *message) (chosen *Consumer) {
	if m.keyHash == 0 {
		return f.leastRecentlyServed()
	}
	var best uint64
	for _, c := range f.group {
		if score := maphash.Comparable(keySeed, [2]uint64{uint64(m.keyHash), c.seed}); chosen == nil || score > best {
			chosen, best = c, score
		}
	}
	return chosen
}

// keyHolders say which consumer has a key's outstanding messages, by the key's hash.
type keyHolders map[int64]keyHolder

type keyHolder struct {
	consumer *Consumer
	messages int
}

func (k keyHolders) hold(m *message, c *Consumer) bool {
	if m.keyHash == 0 {
		return true
	}
	holder := k[m.keyHash]
	if holder.consumer != nil && holder.consumer != c {
		return false
	}
	k[m.keyHash] = keyHolder{consumer: c, messages: holder.messages + 1}
	return true
}

func (k keyHolders) release(m *message) {
	if holder := k[m.keyHash]; holder.messages > 1 {
		holder.messages--
		k[m.keyHash] = holder
	} else {
		delete(k, m.keyHash)
	}
}
