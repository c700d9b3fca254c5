package rangeread

import "github.com/pulsub/pulsub/internal/pulsar"

// buffer puts a subscription's committed messages in order.
type buffer struct {
	window int
	// run has the messages from first on, with no gap.
	first int64
	run   []buffered
	// total is the weight of all that ever joined the run.
	total int64
	// reached is how far reads have come. What lies beyond it is read ahead.
	reached int64
	// strays came before an earlier message. They have a window of their own.
	strays      map[int64]*pulsar.Entry
	strayWeight int
}

type buffered struct {
	entry *pulsar.Entry
	// before is the buffer's total when it joined.
	before int64
}

func newBuffer(window int, first int64) buffer {
	return buffer{window: window, first: first, reached: first, strays: map[int64]*pulsar.Entry{}}
}

// frontier is the first offset that is missing.
func (b *buffer) frontier() int64 { return b.first + int64(len(b.run)) }

// add takes an arrival. A stray that finds no room is dropped, and read again when it is next.
func (b *buffer) add(offset int64, entry *pulsar.Entry) {
	switch frontier := b.frontier(); {
	case offset == frontier:
		b.push(entry)
		b.gather()
	case offset > frontier && b.strays[offset] == nil && !b.straysFull():
		b.strays[offset] = entry
		b.strayWeight += weight(entry)
	}
}

func (b *buffer) push(entry *pulsar.Entry) {
	b.run = append(b.run, buffered{entry: entry, before: b.total})
	b.total += int64(weight(entry))
}

// gather moves the strays that are next into the run.
func (b *buffer) gather() {
	for b.strays[b.frontier()] != nil {
		b.push(b.takeStray(b.frontier()))
	}
}

func (b *buffer) takeStray(offset int64) *pulsar.Entry {
	entry := b.strays[offset]
	delete(b.strays, offset)
	b.strayWeight -= weight(entry)
	return entry
}

// skipTo gives up all before an offset that lies beyond the frontier.
func (b *buffer) skipTo(offset int64) {
	b.first, b.reached, b.run = offset, offset, nil
	for stray := range b.strays {
		if stray < offset {
			b.takeStray(stray)
		}
	}
	b.gather()
}

// fill adds to a result until that is complete or its next message is not here.
func (b *buffer) fill(r *result) {
	for !r.complete() && b.first <= r.next && r.next < b.frontier() {
		r.add(b.run[r.next-b.first].entry)
	}
}

// pass records that a read has come to an offset. It keeps all from keep on, and half a window before the
// point that reads have reached, for a read that is repeated and for readers that follow each other closely.
func (b *buffer) pass(offset, keep int64) {
	b.reached = min(max(b.reached, offset), b.frontier())
	oldest := b.weightBefore(b.reached) - int64(b.window/2)
	for b.first < min(b.reached, keep) && b.run[0].before < oldest {
		b.run[0], b.run = buffered{}, b.run[1:]
		b.first++
	}
}

func (b *buffer) weightBefore(offset int64) int64 {
	if offset == b.frontier() {
		return b.total
	}
	return b.run[offset-b.first].before
}

func (b *buffer) full() bool { return b.total-b.weightBefore(b.reached) >= int64(b.window) }

func (b *buffer) straysFull() bool { return b.strayWeight >= b.window }
