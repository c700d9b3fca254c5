package stats

import (
	"slices"
	"time"
)

// The upper bounds of Pulsar's buckets. Each histogram has one more bucket, for what is above them all.
var (
	LatencyBounds = [...]time.Duration{
		500 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 20 * time.Millisecond,
		50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond, time.Second,
	}
	SizeBounds = [...]int{128, 512, 1 << 10, 2 << 10, 4 << 10, 16 << 10, 100 << 10, 1 << 20}
)

// Writes counts stored messages by how long they took and by size. As in Pulsar, each is in one bucket of each.
type Writes struct {
	ByLatency [len(LatencyBounds) + 1]uint32
	BySize    [len(SizeBounds) + 1]uint32
	Count     uint32
	Latency   time.Duration
	Bytes     int64
}

const (
	writeSlots       = 12
	writeSlotSeconds = 5
)

// RecentWrites keeps those of the last minute, which is Pulsar's period. The zero value is ready; its owner guards it.
type RecentWrites struct {
	slots *[writeSlots]writeSlot
}

type writeSlot struct {
	number int64
	Writes
}

// Add counts a message that was stored now.
func (r *RecentWrites) Add(now time.Time, took time.Duration, size int) {
	if r.slots == nil {
		r.slots = new([writeSlots]writeSlot)
	}
	number := now.Unix() / writeSlotSeconds
	slot := &r.slots[number%writeSlots]
	if slot.number != number {
		*slot = writeSlot{number: number}
	}
	byLatency, _ := slices.BinarySearch(LatencyBounds[:], took)
	bySize, _ := slices.BinarySearch(SizeBounds[:], size)
	slot.ByLatency[byLatency]++
	slot.BySize[bySize]++
	slot.Count++
	slot.Latency += took
	slot.Bytes += int64(size)
}

// Sum is nil if there were none.
func (r *RecentWrites) Sum(now time.Time) *Writes {
	if r.slots == nil {
		return nil
	}
	var sum Writes
	for _, slot := range r.slots {
		if now.Unix()/writeSlotSeconds-slot.number >= writeSlots {
			continue
		}
		for i, count := range slot.ByLatency {
			sum.ByLatency[i] += count
		}
		for i, count := range slot.BySize {
			sum.BySize[i] += count
		}
		sum.Count, sum.Latency, sum.Bytes = sum.Count+slot.Count, sum.Latency+slot.Latency, sum.Bytes+slot.Bytes
	}
	if sum.Count == 0 {
		r.slots = nil
		return nil
	}
	return &sum
}
