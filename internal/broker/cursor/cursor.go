// Package cursor is the set of a partition's messages that a subscription has acknowledged:
// all before a mark, and some ranges above it.
package cursor

import (
	"encoding/binary"
	"errors"
	"slices"
	"sort"

	"github.com/pulsub/pulsub/store"
)

var errCorrupt = errors.New("the cursor's acknowledged ranges are corrupt")

// Range is the acknowledged offsets from From up to, not including, To.
type Range struct {
	From, To int64
	Bytes    int64
}

// Cursor is not safe for concurrent use. No range touches the mark or another range.
type Cursor struct {
	mark   store.Point
	ranges []Range
	// inRanges sums the ranges, so that a backlog costs the same whatever their number.
	inRanges store.Point
}

// At is a cursor with nothing acknowledged from a mark on.
func At(mark store.Point) *Cursor { return &Cursor{mark: mark} }

// Load rebuilds a cursor from its mark and the output of PackRanges.
func Load(mark store.Point, packed []byte) (*Cursor, error) {
	c := At(mark)
	for last := mark.Offset; len(packed) > 0; {
		var gapLengthBytes [3]int64
		for i := range gapLengthBytes {
			value, width := binary.Varint(packed)
			if width <= 0 {
				return nil, errCorrupt
			}
			gapLengthBytes[i], packed = value, packed[width:]
		}
		from := last + gapLengthBytes[0]
		to := from + gapLengthBytes[1]
		if min(gapLengthBytes[0], gapLengthBytes[1]) < 0 || from < last || to <= from {
			return nil, errCorrupt
		}
		last = to
		c.ranges = append(c.ranges, Range{From: from, To: to, Bytes: gapLengthBytes[2]})
		c.inRanges.Offset += gapLengthBytes[1]
		c.inRanges.Bytes += gapLengthBytes[2]
	}
	return c, nil
}

// PackRanges is a stored format: for each range, varints of the gap before it, its length and its bytes.
func (c *Cursor) PackRanges() []byte {
	var packed []byte
	last := c.mark.Offset
	for _, r := range c.ranges {
		packed = binary.AppendVarint(packed, r.From-last)
		packed = binary.AppendVarint(packed, r.To-r.From)
		packed = binary.AppendVarint(packed, r.Bytes)
		last = r.To
	}
	return packed
}

// Mark is the point just before the first message that is not acknowledged.
func (c *Cursor) Mark() store.Point { return c.mark }

// Ranges are valid until the next change.
func (c *Cursor) Ranges() []Range { return c.ranges }

// Backlog counts the messages and bytes before end that are not acknowledged.
func (c *Cursor) Backlog(end store.Point) (messages, bytes int64) {
	return end.Offset - c.mark.Offset - c.inRanges.Offset, end.Bytes - c.mark.Bytes - c.inRanges.Bytes
}

// NextUnacked is the first offset from offset on that is not acknowledged.
func (c *Cursor) NextUnacked(offset int64) int64 {
	if i := c.firstEndingAfter(offset); i < len(c.ranges) && c.ranges[i].From <= offset {
		return c.ranges[i].To
	}
	return max(offset, c.mark.Offset)
}

// NthUnacked is the unacknowledged offset that has n such before it.
func (c *Cursor) NthUnacked(n int64) int64 {
	offset := c.mark.Offset + n
	for _, r := range c.ranges {
		if r.From > offset {
			break
		}
		offset += r.To - r.From
	}
	return offset
}

// IsAcked tells whether the message at offset is acknowledged.
func (c *Cursor) IsAcked(offset int64) bool { return c.NextUnacked(offset) != offset }

func (c *Cursor) firstEndingAfter(offset int64) int {
	return sort.Search(len(c.ranges), func(i int) bool { return c.ranges[i].To > offset })
}

// Ack acknowledges one message of the given size. Doing so again changes nothing.
func (c *Cursor) Ack(offset, size int64) {
	if c.IsAcked(offset) {
		return
	}
	if offset == c.mark.Offset {
		c.SkipTo(store.Point{Offset: offset + 1, Bytes: c.mark.Bytes + size})
		return
	}
	c.inRanges.Offset++
	c.inRanges.Bytes += size
	merged := Range{From: offset, To: offset + 1, Bytes: size}
	first := c.firstEndingAfter(offset)
	end := first
	if end < len(c.ranges) && c.ranges[end].From == merged.To {
		merged.To, merged.Bytes = c.ranges[end].To, merged.Bytes+c.ranges[end].Bytes
		end++
	}
	if first > 0 && c.ranges[first-1].To == merged.From {
		first--
		merged.From, merged.Bytes = c.ranges[first].From, merged.Bytes+c.ranges[first].Bytes
	}
	c.ranges = slices.Replace(c.ranges, first, end, merged)
}

// SkipTo acknowledges everything before a point, and returns how many messages that added. It refuses a
// point strictly inside a range, where it cannot tell the range's bytes apart: ask NextUnacked first.
func (c *Cursor) SkipTo(point store.Point) (skipped int64, ok bool) {
	if point.Offset <= c.mark.Offset {
		return 0, true
	}
	below := c.firstEndingAfter(point.Offset)
	if below < len(c.ranges) && c.ranges[below].From < point.Offset {
		return 0, false
	}
	before := c.mark.Offset + c.inRanges.Offset
	if below < len(c.ranges) && c.ranges[below].From == point.Offset {
		point = store.Point{Offset: c.ranges[below].To, Bytes: point.Bytes + c.ranges[below].Bytes}
		below++
	}
	for _, r := range c.ranges[:below] {
		c.inRanges.Offset -= r.To - r.From
		c.inRanges.Bytes -= r.Bytes
	}
	c.mark, c.ranges = point, c.ranges[below:]
	return c.mark.Offset + c.inRanges.Offset - before, true
}

// Reopen takes back the acknowledgement of some messages below the mark. Each is given as its offset and size, in
// order. The sizes of those between them are not known, so the mark takes them all, which keeps Backlog exact.
func (c *Cursor) Reopen(messages []store.Point) {
	var between []Range
	for _, m := range slices.Backward(messages) {
		if from := m.Offset + 1; from < c.mark.Offset {
			between = append(between, Range{From: from, To: c.mark.Offset})
			c.inRanges.Offset += c.mark.Offset - from
		}
		c.mark = store.Point{Offset: m.Offset, Bytes: c.mark.Bytes - m.Bytes}
	}
	if slices.Reverse(between); len(between) > 0 {
		c.ranges = append(between, c.ranges...)
	}
}

// UnackedBefore counts the messages before an offset that are not acknowledged.
func (c *Cursor) UnackedBefore(offset int64) int64 {
	count := max(offset-c.mark.Offset, 0)
	for _, r := range c.ranges {
		count -= max(min(r.To, offset)-r.From, 0)
	}
	return count
}

// Insert makes room at a point for messages that are not acknowledged. bytesBefore is asked for the size of all
// messages before an offset, if the point lies within a range.
func (c *Cursor) Insert(at, size store.Point, bytesBefore func(offset int64) (int64, error)) error {
	all := c.ranges
	if c.mark.Offset > at.Offset {
		passed := Range{From: at.Offset, To: c.mark.Offset, Bytes: c.mark.Bytes - at.Bytes}
		all, c.mark = append([]Range{passed}, all...), at
		c.inRanges.Offset += passed.To - passed.From
		c.inRanges.Bytes += passed.Bytes
	}
	c.ranges = nil
	for _, r := range all {
		if r.From < at.Offset && at.Offset < r.To {
			before, err := bytesBefore(r.From)
			if err != nil {
				return err
			}
			head := Range{From: r.From, To: at.Offset, Bytes: at.Bytes - before}
			c.ranges, r = append(c.ranges, head), Range{From: at.Offset, To: r.To, Bytes: r.Bytes - head.Bytes}
		}
		if r.From >= at.Offset {
			r.From, r.To = r.From+size.Offset, r.To+size.Offset
		}
		c.ranges = append(c.ranges, r)
	}
	return nil
}
