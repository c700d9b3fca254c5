package lite

import (
	"context"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
)

// throttleBurst is how much unused capacity a partition saves up, so that a client's pauses cost it nothing.
const throttleBurst = time.Second

// throttle is a token bucket, kept as the time at which it is full again.
type throttle struct {
	mu     sync.Mutex
	fullAt time.Time
}

// charge takes size bytes from the bucket, and returns how long until they are paid for.
func (t *throttle) charge(size int64, mibPerSecond int32, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	debt := max(0, t.fullAt.Sub(now)) + time.Duration(size)*time.Second/(time.Duration(mibPerSecond)*mib)
	t.fullAt = now.Add(debt)
	return max(0, debt-throttleBurst)
}

// pace waits until size bytes fit the capacity. A deleted topic has none to keep to.
func (b *broker) pace(ctx context.Context, t *throttle, size int64, mibPerSecond int32) error {
	if b.Unthrottled || mibPerSecond == 0 {
		return nil
	}
	return faults.Delay(ctx, t.charge(size, mibPerSecond, time.Now()))
}
