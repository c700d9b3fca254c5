package verify

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

const mayListTopicSubscriptions = "pubsublite.topics.listSubscriptions"

func wholeOf(id string) string {
	whole, _ := backend.WholeOf(id)
	return whole
}

// requireFrom reads from an offset, and asks for exactly those entries first, in order.
func (f *fixture) requireFrom(topic, subscription string, offset int64, window backend.Window, want []pulsar.Entry) {
	ctx, cancel := context.WithTimeout(f.ctx, f.Patience)
	defer cancel()
	stream, err := f.Offsets().OpenAt(ctx, topic, subscription, offset, window)
	f.must(err)
	for len(want) > 0 {
		deliveries, err := stream.Receive()
		f.must(err)
		for _, delivery := range deliveries[:min(len(deliveries), len(want))] {
			f.requireIntact(want[0], delivery)
			want = want[1:]
		}
	}
}

func (f *fixture) head(topic, subscription string) int64 {
	head, err := f.Offsets().Head(f.ctx, topic, subscription)
	f.must(err)
	return head
}

func (f *fixture) cursors(subscription string) map[int]int64 {
	cursors, err := f.Offsets().Cursors(f.ctx, subscription)
	f.must(err)
	return cursors
}

// await asks until the answer holds, since admin calls and statistics may lag.
func (f *fixture) await(what string, holds func() bool) {
	for deadline := time.Now().Add(f.Patience); !holds(); f.sleep(f.Quiet) {
		f.expect(time.Now().Before(deadline), "waited %v in vain for %s", f.Patience, what)
	}
}

func (f *fixture) awaitDescription(topic string, want backend.Description) {
	f.await("the topic's settings", func() bool {
		got, err := f.Offsets().Describe(f.ctx, topic)
		f.must(err)
		want.ProjectNumber = got.ProjectNumber
		return got == want
	})
}

func checkNoAppendAfterDeletion(f *fixture) {
	topic := f.newTopic()
	f.must(f.DeleteTopic(f.ctx, backend.PartOf(topic, 0)))
	f.publish(topic, Entries(0, 1)) // Deleting a part does nothing.

	f.must(f.DeleteTopic(f.ctx, topic))
	f.eventuallyNotFound("Publish after a delete", func() error { return f.Publish(f.ctx, topic, Entries(1, 2)) })
}

func checkOffsets(f *fixture) {
	topic, subscription := f.newPair()
	f.expect(f.head(topic, subscription) == 0, "the head of a new topic is not 0")
	sent := append(f.publish(topic, Entries(0, 2500)), f.publish(topic, Entries(2500, 2502))...)
	last, head := sent[len(sent)-1].Position.Entry, f.head(topic, subscription)
	f.expect(head == last+1, "the last message is at %d, and the head at %d", last, head)
	oldest, err := f.Offsets().Oldest(f.ctx, topic)
	f.must(err)
	f.expect(oldest == sent[0].Position.Entry, "the first message is at %v, and the oldest at %d", sent[0].Position, oldest)

	f.requireFrom(topic, subscription, 0, window, sent)
	f.requireFrom(topic, subscription, sent[1500].Position.Entry, window, sent[1500:])
	f.expect(f.cursors(subscription)[0] == 0, "reading at an offset moved the cursor")

	// The owner of a topic asks for its head while it reads.
	ctx, cancel := context.WithTimeout(f.ctx, f.Patience)
	defer cancel()
	stream, err := f.Offsets().OpenAt(ctx, topic, subscription, head, window)
	f.must(err)
	f.expect(f.head(topic, subscription) == head, "the head moved by itself")
	later := f.publish(topic, Entries(2502, 2503))
	deliveries, err := stream.Receive()
	f.must(err)
	f.requireIntact(later[0], deliveries[0])
}

func checkSmallWindow(f *fixture) {
	topic := f.newTopic()
	entries := Entries(0, 20)
	entries[10].Payload = make([]byte, 100_000)
	f.requireFrom(topic, f.newSubscription(topic), 0, backend.Window{Messages: 3, Bytes: 1000}, f.publish(topic, entries))
}

func checkCursors(f *fixture) {
	topic, subscription := f.newPair()
	sent := f.publish(topic, Entries(0, 5))
	for _, i := range []int{4, 2} {
		f.must(f.Offsets().Commit(f.ctx, subscription, sent[i].Position.Entry))
		f.await("the committed cursor", func() bool { return maps.Equal(f.cursors(subscription), map[int]int64{0: sent[i].Position.Entry}) })
	}
	first, arrived := f.read(topic, subscription).next(f.Patience)
	f.expect(arrived, "nothing arrived in %v", f.Patience)
	f.requireIntact(sent[2], first)
}

func checkGrowth(f *fixture) {
	topic, subscription := f.newPair()
	added, reading := backend.PartOf(topic, 2), backend.PartOf(subscription, 2)
	f.expectError("looking up a partition that is not there", f.CheckTopic(f.ctx, added), backend.ErrNotFound)
	f.must(f.CreateTopic(f.ctx, added, 2*retention))
	f.must(f.CreateTopic(f.ctx, backend.PartOf(topic, 1), retention))
	f.awaitDescription(topic, backend.Description{Partitions: 3, Capacity: backend.DefaultCapacity, Retention: retention})
	f.awaitListed(true, added, reading)

	sent := f.publish(added, Entries(0, 3))
	f.must(f.CreateSubscription(f.ctx, added, reading))
	f.read(added, reading).collect(sent, acking)
	f.expect(f.head(topic, subscription) == 0, "a message went to another partition")

	ids, err := f.Offsets().Subscriptions(f.ctx, topic)
	f.must(f.needs(mayListTopicSubscriptions, err))
	f.expect(slices.Equal(ids, []string{subscription}), "the topic's subscriptions are %v", ids)
}

func checkCapacity(f *fixture) {
	topic := f.newTopic()
	want := backend.Description{Partitions: 1, Capacity: backend.DefaultCapacity, Retention: policy.Forever}
	want.Capacity.PublishMiBPerSec = 5
	f.must(f.Offsets().SetCapacity(f.ctx, topic, backend.Capacity{PublishMiBPerSec: 5}))
	f.must(f.SetRetention(f.ctx, topic, policy.Forever))
	f.awaitDescription(topic, want)

	want.Capacity.SubscribeMiBPerSec, want.Capacity.StorageGiB = 9, 31
	f.must(f.Offsets().SetCapacity(f.ctx, topic, backend.Capacity{SubscribeMiBPerSec: 9, StorageGiB: 31}))
	f.awaitDescription(topic, want)
	f.expectError("a capacity out of range", f.Offsets().SetCapacity(f.ctx, topic, backend.Capacity{PublishMiBPerSec: 17}), backend.ErrRefused)
}
