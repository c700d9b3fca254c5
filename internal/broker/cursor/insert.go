package cursor

import "github.com/pulsub/pulsub/store"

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
