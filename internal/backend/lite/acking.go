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

const minStreamLease = 10 * time.Second

// leased gives a stream the acknowledgements and leases that Lite lacks. The cursor follows the first delivery that
// is not acknowledged. When a lease runs out the stream ends, and the next one repeats everything from the cursor.
type leased struct {
	*stream
	lease time.Duration
	// prefix tells this stream's ack ids from those of earlier ones.
	prefix string

	mu sync.Mutex
	// out has the deliveries by offset, from the first that is not acknowledged.
	out []delivered
	// alarm rings at due, which is no later than the end of any lease. Due is zero while it is off.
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
	var l *leased
	err := b.leasing.use(ctx, partOf(subscription), func(current **leased) error {
		(*current).end()
		s, err := b.subscribeInTurn(ctx, subscription, namedTarget(pb.SeekRequest_COMMITTED_CURSOR))
		if err != nil {
			return err
		}
		s.start(window)
		l = &leased{stream: s, lease: max(window.Lease, minStreamLease), prefix: rand.Text()[:8] + ":"}
		*current = l
		_, release := b.leasing.hold(partOf(subscription))
		context.AfterFunc(s.life, release)
		return nil
	})
	if err != nil {
		return nil, b.describe("open a stream on", subscription, err)
	}
	return l, nil
}

// end may be called on nil.
func (l *leased) end() {
	if l != nil {
		l.hangUp()
	}
}

// Receive implements backend.Stream.
func (l *leased) Receive() ([]backend.Delivery, error) {
	arrived, err := l.receiveArrivals()
	if err != nil {
		return nil, err
	}
	deliveries, until := arrived.deliveries, time.Now().Add(l.lease)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, size := range arrived.sizes {
		deliveries[i].AckID = l.prefix + deliveries[i].ServiceID
		l.out = append(l.out, delivered{offset: deliveries[i].Position.Entry, bytes: size, until: until})
	}
	l.ringBy(until)
	return deliveries, nil
}

// Ack implements backend.Backend. It takes only what this backend's latest stream of the subscription delivered.
func (b *Backend) Ack(ctx context.Context, subscription string, ackIDs []string) error {
	return b.describe("acknowledge on", subscription, b.leasing.use(ctx, partOf(subscription), func(current **leased) error {
		if *current == nil {
			return nil
		}
		if cursor, moved := (*current).ack(ackIDs); moved {
			return b.commit(ctx, subscription, cursor)
		}
		return nil
	}))
}

func (l *leased) ack(ackIDs []string) (cursor int64, moved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.eachUnacked(ackIDs, func(d *delivered) { d.acked = true })
	// Tokens follow the cursor, so that the window also bounds what waits behind one unacknowledged delivery.
	var freed tokens
	for ; len(l.out) > 0 && l.out[0].acked; l.out = l.out[1:] {
		cursor, freed = l.out[0].offset+1, tokens{freed.messages + 1, freed.bytes + l.out[0].bytes}
	}
	l.refill(freed)
	return cursor, freed.messages > 0
}

// Extend implements backend.Backend.
func (b *Backend) Extend(ctx context.Context, subscription string, ackIDs []string, lease time.Duration) error {
	if lease < 0 {
		return fmt.Errorf("%w: a lease of %v is negative", backend.ErrRefused, lease)
	}
	return b.describe("extend leases on", subscription, b.leasing.use(ctx, partOf(subscription), func(current **leased) error {
		if l := *current; l != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			until := time.Now().Add(lease)
			l.eachUnacked(ackIDs, func(d *delivered) { d.until = until })
			l.ringBy(until)
		}
		return nil
	}))
}

func (l *leased) eachUnacked(ackIDs []string, visit func(*delivered)) {
	for _, id := range ackIDs {
		number, ours := strings.CutPrefix(id, l.prefix)
		offset, err := strconv.ParseInt(number, 10, 64)
		i, found := slices.BinarySearchFunc(l.out, offset, func(d delivered, offset int64) int { return cmp.Compare(d.offset, offset) })
		if ours && err == nil && found && !l.out[i].acked {
			visit(&l.out[i])
		}
	}
}

func (l *leased) ringBy(at time.Time) {
	if !l.isOpen() || !l.due.IsZero() && l.due.Before(at) {
		return
	}
	if l.due = at; l.alarm != nil {
		l.alarm.Reset(time.Until(at))
		return
	}
	alarm := time.AfterFunc(time.Until(at), l.ring)
	l.alarm = alarm
	context.AfterFunc(l.life, func() { alarm.Stop() })
}

func (l *leased) ring() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var first time.Time
	for _, d := range l.out {
		if !d.acked && (first.IsZero() || d.until.Before(first)) {
			first = d.until
		}
	}
	switch l.due = (time.Time{}); {
	case first.IsZero():
	case first.After(time.Now()):
		l.ringBy(first)
	default:
		l.hangUp()
	}
}
