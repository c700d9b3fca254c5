package lite

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"

	"github.com/pulsub/pulsub/internal/backend"
)

const minAckDeadline = 10 * time.Second

// acking gives a stream the acknowledgements and ack deadlines that Lite lacks. The cursor follows the first delivery that
// is not acknowledged. When a deadline passes the stream ends, and the next one repeats everything from the cursor.
type acking struct {
	*stream
	deadline time.Duration
	// prefix tells this stream's ack ids from those of earlier ones.
	prefix string

	mu sync.Mutex
	// out has the deliveries by offset, from the first that is not acknowledged.
	out []delivered
	// alarm rings at due, which is no later than any deadline. Due is zero while it is off.
	alarm *time.Timer
	due   time.Time
}

type delivered struct {
	offset, bytes int64
	until         time.Time
	acked         bool
}

// Open implements backend.Backend. It reads from the committed cursor, and ends this backend's earlier such stream.
func (b *Backend) Open(ctx context.Context, _, subscription string, window backend.Window) (backend.Stream, error) {
	var a *acking
	err := b.acking.use(ctx, partOf(subscription), func(current **acking) error {
		(*current).end()
		s, err := b.subscribeWhenFree(ctx, subscription, namedTarget(pb.SeekRequest_COMMITTED_CURSOR))
		if err != nil {
			return err
		}
		s.start(window)
		a = &acking{stream: s, deadline: max(window.AckDeadline, minAckDeadline), prefix: rand.Text()[:8] + ":"}
		*current = a
		_, release := b.acking.hold(partOf(subscription))
		context.AfterFunc(s.life, release)
		return nil
	})
	if err != nil {
		return nil, b.describe("open a stream on", subscription, err)
	}
	return a, nil
}

// end may be called on nil.
func (a *acking) end() {
	if a != nil {
		a.close()
	}
}

// Receive implements backend.Stream.
func (a *acking) Receive() ([]backend.Delivery, error) {
	deliveries, sizes, err := a.receiveDeliveries()
	if err != nil {
		return nil, err
	}
	until := time.Now().Add(a.deadline)
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, size := range sizes {
		deliveries[i].AckID = a.prefix + deliveries[i].ServiceID
		a.out = append(a.out, delivered{offset: deliveries[i].Position.Entry, bytes: size, until: until})
	}
	a.ringBy(until)
	return deliveries, nil
}

// Ack implements backend.Backend. It takes only what this backend's latest stream of the subscription delivered.
func (b *Backend) Ack(ctx context.Context, subscription string, ackIDs []string) error {
	return b.describe("acknowledge on", subscription, b.acking.use(ctx, partOf(subscription), func(current **acking) error {
		if *current == nil {
			return nil
		}
		if cursor, moved := (*current).ack(ackIDs); moved {
			return b.commit(ctx, subscription, cursor)
		}
		return nil
	}))
}

func (a *acking) ack(ackIDs []string) (cursor int64, moved bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.eachUnacked(ackIDs, func(d *delivered) { d.acked = true })
	// Tokens follow the cursor, so that the window also bounds what waits behind one unacknowledged delivery.
	var freed tokens
	for ; len(a.out) > 0 && a.out[0].acked; a.out = a.out[1:] {
		cursor, freed = a.out[0].offset+1, tokens{freed.messages + 1, freed.bytes + a.out[0].bytes}
	}
	a.refill(freed)
	return cursor, freed.messages > 0
}

// Extend implements backend.Backend.
func (b *Backend) Extend(ctx context.Context, subscription string, ackIDs []string, deadline time.Duration) error {
	if deadline < 0 {
		return fmt.Errorf("%w: a lease of %v is negative", backend.ErrRefused, deadline)
	}
	return b.describe("extend ack deadlines on", subscription, b.acking.use(ctx, partOf(subscription), func(current **acking) error {
		if a := *current; a != nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			until := time.Now().Add(deadline)
			a.eachUnacked(ackIDs, func(d *delivered) { d.until = until })
			a.ringBy(until)
		}
		return nil
	}))
}

func (a *acking) eachUnacked(ackIDs []string, visit func(*delivered)) {
	for _, id := range ackIDs {
		number, ours := strings.CutPrefix(id, a.prefix)
		offset, err := strconv.ParseInt(number, 10, 64)
		i, found := slices.BinarySearchFunc(a.out, offset, func(d delivered, offset int64) int { return cmp.Compare(d.offset, offset) })
		if ours && err == nil && found && !a.out[i].acked {
			visit(&a.out[i])
		}
	}
}

func (a *acking) ringBy(at time.Time) {
	if !a.isOpen() || !a.due.IsZero() && a.due.Before(at) {
		return
	}
	if a.due = at; a.alarm != nil {
		a.alarm.Reset(time.Until(at))
		return
	}
	alarm := time.AfterFunc(time.Until(at), a.ring)
	a.alarm = alarm
	context.AfterFunc(a.life, func() { alarm.Stop() })
}

func (a *acking) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	var first time.Time
	for _, d := range a.out {
		if !d.acked && (first.IsZero() || d.until.Before(first)) {
			first = d.until
		}
	}
	switch a.due = (time.Time{}); {
	case first.IsZero():
	case first.After(time.Now()):
		a.ringBy(first)
	default:
		a.close()
	}
}
