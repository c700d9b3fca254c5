package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/pipe"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

const (
	// outstanding is a worker's default maxOutstanding, which httpCallers fill with a default batch each.
	outstanding = 1000
	httpCallers = 10
	httpBatch   = outstanding / httpCallers
)

func (b *bench) publishing() section {
	const bounded, ordered = "bare, 1,000 outstanding", "bare, 1,000 outstanding, one key"
	return section{
		title: "publish",
		legend: "One goroutine sends message by message; over HTTP, 10 callers post 100 at a time. Workers have their default settings.\n" +
			"Latency runs from the send to its result, at full speed. The default Publisher has no bound, so it queues the whole round.\n" +
			"Like: a worker holds 1,000 outstanding, and a Pulsar topic of one partition is one ordering key, plus its ledger.",
		rows: []row{
			{name: "bare, default Publisher", measure: b.publishBare(0, "")},
			{name: bounded, measure: b.publishBare(outstanding, "")},
			{name: ordered, measure: b.publishBare(outstanding, "key")},
			{name: "worker, Google topic", measure: b.publishByWorker(onGoogle), like: bounded},
			{name: "worker, Pulsar topic", measure: b.publishByWorker(onPulsar), like: ordered},
			{name: "worker over HTTP, Google topic", measure: b.publishOverHTTP(onGoogle), like: bounded},
			{name: "worker over HTTP, Pulsar topic", measure: b.publishOverHTTP(onPulsar), like: ordered},
		},
	}
}

// sender starts one publish, and gives the means to wait for its result.
type sender func() (wait func() error, err error)

// timeSends sends on one goroutine, and waits for the results in order on another.
func timeSends(count int, send sender) (sample, error) {
	type sent struct {
		at   time.Time
		wait func() error
	}
	measured := sample{latencies: make([]time.Duration, 0, count)}
	queue := make(chan sent, count)
	began := time.Now()
	var sending errgroup.Group
	sending.Go(func() error {
		defer close(queue)
		for range count {
			at := time.Now()
			wait, err := send()
			if err != nil {
				return err
			}
			queue <- sent{at, wait}
		}
		return nil
	})
	sending.Go(func() error {
		for s := range queue {
			if err := s.wait(); err != nil {
				return err
			}
			measured.latencies = append(measured.latencies, time.Since(s.at))
		}
		return nil
	})
	err := sending.Wait()
	measured.took = time.Since(began)
	return measured, err
}

func (b *bench) publishBare(limit int, key string) func(context.Context) (sample, error) {
	return func(ctx context.Context) (sample, error) {
		t, err := b.newTopic(ctx, onGoogle)
		if err != nil {
			return sample{}, err
		}
		p := b.bare.Publisher(t.name)
		defer p.Stop()
		p.EnableMessageOrdering = key != ""
		if limit > 0 {
			p.PublishSettings.FlowControlSettings = pubsub.FlowControlSettings{MaxOutstandingMessages: limit, LimitExceededBehavior: pubsub.FlowControlBlock}
		}
		return timeSends(b.messages, func() (func() error, error) {
			result := p.Publish(ctx, &pubsub.Message{Data: filler, OrderingKey: key})
			return func() error {
				_, err := result.Get(ctx)
				return err
			}, nil
		})
	}
}

func sendByWorker(ctx context.Context, p *pipe.Publisher, payload func() []byte) sender {
	return func() (func() error, error) {
		pending, err := p.Send(ctx, []pipe.Input{{Message: pulsar.Message{Payload: payload()}}})
		return func() error { return pending.Wait()[0].Err }, err
	}
}

func plain() []byte { return filler }

func (b *bench) publishByWorker(kind string) func(context.Context) (sample, error) {
	return func(ctx context.Context) (sample, error) {
		t, err := b.newTopic(ctx, kind)
		if err != nil {
			return sample{}, err
		}
		p, err := b.publisher(ctx, t, map[string]any{})
		if err != nil {
			return sample{}, err
		}
		return timeSends(b.messages, sendByWorker(ctx, p, plain))
	}
}

func (b *bench) publishOverHTTP(kind string) func(context.Context) (sample, error) {
	return func(ctx context.Context) (sample, error) {
		t, err := b.newTopic(ctx, kind)
		if err != nil {
			return sample{}, err
		}
		path, err := b.host(ctx, t, spec.Publish, map[string]any{})
		if err != nil {
			return sample{}, err
		}
		if err := b.post(ctx, path, 1); err != nil { // It waits for the worker to start.
			return sample{}, err
		}
		measured := sample{latencies: make([]time.Duration, (b.messages+httpBatch-1)/httpBatch)}
		var next atomic.Int64
		var callers errgroup.Group
		began := time.Now()
		for range httpCallers {
			callers.Go(func() error {
				for i := int(next.Add(1)) - 1; i < len(measured.latencies); i = int(next.Add(1)) - 1 {
					at := time.Now()
					if err := b.post(ctx, path, min(httpBatch, b.messages-i*httpBatch)); err != nil {
						return err
					}
					measured.latencies[i] = time.Since(at)
				}
				return nil
			})
		}
		err = callers.Wait()
		measured.took = time.Since(began)
		return measured, err
	}
}

// post encodes its request and decodes the reply, as any caller has to.
func (b *bench) post(ctx context.Context, path string, count int) error {
	type message struct {
		Payload string `json:"payload"`
	}
	body, err := json.Marshal(map[string][]message{"messages": slices.Repeat([]message{{string(filler)}}, count)})
	if err != nil {
		return err
	}
	var reply struct{ Results []struct{ Body string } }
	if err := b.call(ctx, http.MethodPost, path+"/messages", body, &reply); err != nil {
		return err
	}
	for _, result := range reply.Results {
		if result.Body != "" {
			return fmt.Errorf("a publish failed: %s", result.Body)
		}
	}
	return nil
}
