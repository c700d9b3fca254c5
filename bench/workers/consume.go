package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

const (
	// receivers work side by side, with half of the bare Subscriber's 1,000 outstanding each.
	receivers = 2
	// pace is the time between the messages whose latency is measured.
	pace = time.Millisecond
	// stampBytes at the start of a paced message are the time of its send. Others start with filler.
	stampBytes = 19
)

// reader gets ready to consume a topic. consume then hands over every payload, until its context ends.
type reader func(ctx context.Context, t topic) (consume func(ctx context.Context, handle func([]byte)) error, err error)

func (b *bench) consuming() section {
	const unbounded = "bare, no bound on outstanding"
	return section{
		title: "consume",
		legend: "Throughput drains a backlog, up to the last message's arrival, with every message acknowledged. A worker has 2 callers that\n" +
			"receive and commit 500 at a time (transactional, limit S, pollCount 500); on a Pulsar topic a commit also waits for Postgres.\n" +
			"Latency runs from a send, by the same unbatched publisher for all rows, to the arrival, at 1,000 messages a second.\n" +
			"Like: the default Subscriber holds 1,000 and sends its acks every 100 ms, which caps it near 10,000 a second; without a bound it has no cap.",
		rows: []row{
			{name: "bare, default Subscriber.Receive", measure: b.consume(onGoogle, b.readBare(0))},
			{name: unbounded, measure: b.consume(onGoogle, b.readBare(-1))},
			{name: "worker, Google topic", measure: b.consume(onGoogle, b.readByWorker), like: unbounded},
			{name: "worker, Pulsar topic", measure: b.consume(onPulsar, b.readByWorker), like: unbounded},
			{name: "worker over HTTP, Google topic", measure: b.consume(onGoogle, b.readOverHTTP), like: unbounded},
			{name: "worker over HTTP, Pulsar topic", measure: b.consume(onPulsar, b.readOverHTTP), like: unbounded},
		},
	}
}

// filled makes a topic with a backlog.
func (b *bench) filled(ctx context.Context, kind string, count int) (topic, error) {
	t, err := b.newTopic(ctx, kind)
	if err != nil {
		return t, err
	}
	p, err := b.publisher(ctx, t, map[string]any{"maxOutstanding": 4 * outstanding, "batchCount": 500})
	if err != nil {
		return t, err
	}
	_, err = timeSends(count, sendByWorker(ctx, p, plain))
	return t, err
}

func (b *bench) consume(kind string, read reader) func(context.Context) (sample, error) {
	return func(ctx context.Context) (measured sample, err error) {
		t, err := b.filled(ctx, kind, b.messages)
		if err != nil {
			return measured, err
		}
		consume, err := read(ctx, t)
		if err != nil {
			return measured, err
		}
		backlog, paced := newCountdown(b.messages), newCountdown(b.paced)
		var mu sync.Mutex
		handle := func(payload []byte) {
			if payload[0] == filler[0] {
				backlog.tick()
				return
			}
			sent, _ := strconv.ParseInt(string(payload[:stampBytes]), 10, 64) // stamped wrote it.
			mu.Lock()
			defer mu.Unlock()
			measured.latencies = append(measured.latencies, time.Since(time.Unix(0, sent)))
			paced.tick()
		}
		began := time.Now()
		err = while(ctx, func(ctx context.Context) error { return consume(ctx, handle) }, func(ctx context.Context) error {
			if err := backlog.wait(ctx); err != nil {
				return err
			}
			measured.took = time.Since(began)
			return errors.Join(b.sendPaced(ctx, t), paced.wait(ctx))
		})
		return measured, err
	}
}

func (b *bench) sendPaced(ctx context.Context, t topic) error {
	p, err := b.publisher(ctx, t, map[string]any{"batchCount": 1})
	if err != nil {
		return err
	}
	ticker := time.NewTicker(pace)
	defer ticker.Stop()
	_, err = timeSends(b.paced, sendByWorker(ctx, p, func() []byte {
		<-ticker.C
		return slices.Concat(fmt.Appendf(nil, "%0*d", stampBytes, time.Now().UnixNano()), filler[stampBytes:])
	}))
	return err
}

// while keeps background running until foreground has returned.
func while(ctx context.Context, background, foreground func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer end(nil)
	running.Go(func() { end(background(ctx)) })
	return foreground(ctx)
}

type countdown struct {
	left atomic.Int64
	done chan struct{}
}

func newCountdown(from int) *countdown {
	c := &countdown{done: make(chan struct{})}
	c.left.Store(int64(from))
	return c
}

func (c *countdown) tick() {
	if c.left.Add(-1) == 0 {
		close(c.done)
	}
}

func (c *countdown) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// readBare takes the most messages outstanding: 0 for the client's default, and -1 for no bound.
func (b *bench) readBare(limit int) reader {
	return func(_ context.Context, t topic) (func(context.Context, func([]byte)) error, error) {
		subscriber := b.bare.Subscriber(t.subscription)
		subscriber.ReceiveSettings.MaxOutstandingMessages = limit
		return func(ctx context.Context, handle func([]byte)) error {
			return subscriber.Receive(ctx, func(_ context.Context, m *pubsub.Message) {
				handle(m.Data)
				m.Ack()
			})
		}, nil
	}
}

func receiveSettings() map[string]any {
	return map[string]any{"limit": "S", "pollCount": outstanding / receivers}
}

// byEachReceiver has each of the receivers repeat a step.
func byEachReceiver(step func(context.Context, func([]byte)) error) func(context.Context, func([]byte)) error {
	return func(ctx context.Context, handle func([]byte)) error {
		callers, ctx := errgroup.WithContext(ctx)
		for range receivers {
			callers.Go(func() (err error) {
				for err == nil {
					err = step(ctx, handle)
				}
				return err
			})
		}
		return callers.Wait()
	}
}

func (b *bench) readByWorker(ctx context.Context, t topic) (func(context.Context, func([]byte)) error, error) {
	c, err := b.consumer(ctx, t, receiveSettings())
	return byEachReceiver(func(ctx context.Context, handle func([]byte)) error {
		batch, err := c.Receive(ctx, outstanding/receivers, -1)
		if err != nil {
			return err
		}
		for i := range batch.Messages {
			handle(batch.Messages[i].Payload)
		}
		return c.Commit(ctx, pipe.Selection{Receipt: batch.Receipt})
	}), err
}

func (b *bench) readOverHTTP(ctx context.Context, t topic) (func(context.Context, func([]byte)) error, error) {
	path, err := b.host(ctx, t, spec.Consume, receiveSettings())
	commit := func(ctx context.Context, receipt string) error {
		body, _ := json.Marshal(map[string]string{"receipt": receipt}) // Text always encodes.
		return b.call(ctx, http.MethodPost, path+"/commit", body, nil)
	}
	if err == nil {
		err = commit(ctx, pipe.NoReceipt) // It waits for the worker to start.
	}
	return byEachReceiver(func(ctx context.Context, handle func([]byte)) error {
		var batch struct {
			Receipt  string
			Messages []struct{ Payload string }
		}
		if err := b.call(ctx, http.MethodPost, fmt.Sprint(path, "/receive?max=", outstanding/receivers), nil, &batch); err != nil {
			return err
		}
		for _, m := range batch.Messages {
			handle([]byte(m.Payload))
		}
		return commit(ctx, batch.Receipt)
	}), err
}
