package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"text/tabwriter"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/googleapis/gax-go/v2"
)

const memoryTitle = "memory"

func (b *bench) forwarding() section {
	return section{
		title: "forward",
		legend: "A backlog goes to another topic of its kind, and each message is acknowledged once that has it. A worker has a targetTopic\n" +
			"and its default settings, and keeps the order. The bare client, with its defaults, does not, and has the cap of the default Subscriber.",
		rows: []row{
			{name: "bare, Receive and Publish", measure: b.forward(onGoogle, b.messages, b.forwardBare)},
			{name: "worker, Google topics", measure: b.forward(onGoogle, b.messages, b.forwardByWorker)},
			{name: "worker, Pulsar topics", measure: b.forward(onPulsar, b.messages, b.forwardByWorker)},
		},
	}
}

// forwarder moves count messages, and says how long it was until the target had the last.
type forwarder func(ctx context.Context, from, to topic, count int) (time.Duration, error)

func (b *bench) forward(kind string, count int, move forwarder) func(context.Context) (sample, error) {
	return func(ctx context.Context) (measured sample, err error) {
		from, err := b.filled(ctx, kind, count)
		if err != nil {
			return measured, err
		}
		to, err := b.newTopic(ctx, kind)
		if err != nil {
			return measured, err
		}
		measured.took, err = move(ctx, from, to, count)
		return measured, err
	}
}

func (b *bench) forwardBare(ctx context.Context, from, to topic, count int) (took time.Duration, err error) {
	p := b.bare.Publisher(to.name)
	defer p.Stop()
	moved, began := newCountdown(count), time.Now()
	err = while(ctx, func(ctx context.Context) error {
		return b.bare.Subscriber(from.subscription).Receive(ctx, func(ctx context.Context, m *pubsub.Message) {
			if _, err := p.Publish(ctx, &pubsub.Message{Data: m.Data}).Get(ctx); err != nil {
				m.Nack()
				return
			}
			m.Ack()
			moved.tick()
		})
	}, func(ctx context.Context) error {
		defer func() { took = time.Since(began) }()
		return moved.wait(ctx)
	})
	return took, err
}

func (b *bench) forwardByWorker(ctx context.Context, from, to topic, count int) (took time.Duration, err error) {
	c, err := b.consumer(ctx, from, map[string]any{"targetTopic": to.name})
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = while(ctx, c.Forward, func(ctx context.Context) error {
		for c.Counts().Forwarded < int64(count) {
			if gax.Sleep(ctx, time.Millisecond) != nil {
				return context.Cause(ctx)
			}
		}
		took = time.Since(began)
		return nil
	})
	return took, err
}

func (b *bench) reportMemory(ctx context.Context, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "%s\tbacklog\tlive heap before, MiB\tpeak, MiB\n", memoryTitle)
	for _, kind := range [][2]string{{"Google", onGoogle}, {"Pulsar", onPulsar}} {
		for _, backlog := range []int{b.backlog, 10 * b.backlog} {
			var before, peak float64
			_, err := b.round(ctx, b.forward(kind[1], backlog, func(ctx context.Context, from, to topic, count int) (took time.Duration, err error) {
				runtime.GC()
				runtime.GC() // The second empties the pools of buffers.
				before = liveHeap()
				err = while(ctx, func(ctx context.Context) error {
					for gax.Sleep(ctx, time.Millisecond) == nil {
						peak = max(peak, liveHeap())
					}
					return nil
				}, func(ctx context.Context) (err error) {
					took, err = b.forwardByWorker(ctx, from, to, count)
					return err
				})
				return took, err
			}))
			if err != nil {
				return fmt.Errorf("%s: %w", memoryTitle, err)
			}
			_, _ = fmt.Fprintf(table, "worker, %s topics\t%d\t%.1f\t%.1f\n", kind[0], backlog, before, peak)
		}
	}
	_, _ = fmt.Fprint(table, "\nA worker forwards a backlog. The heap is this process's, the server included, as each garbage collection finds it.\n")
	return table.Flush()
}

// liveHeap is in MiB.
func liveHeap() float64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return float64(live[0].Value.Uint64()) / (1 << 20)
}
