package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"golang.org/x/sync/errgroup"
)

const (
	// Lite's maximum for a partition, in MiB/s. Two subscriptions fill the second.
	liteIn, liteOut   = 16, 32
	liteSubscriptions = 2
	// liteOutstanding messages may await their acknowledgement, and liteLead their slower subscription,
	// so that a rate is one that publishers and consumers sustain together.
	liteOutstanding = 8000
	liteLead        = 3 * liteOutstanding
	// liteBatch is the most that Lite takes in a request.
	liteBatch   = 1000
	sampleEvery = 10 * time.Millisecond
	mib         = 1 << 20
)

// flow is one Lite partition, ready for its traffic.
type flow struct {
	liteTopic string
	// publish sends for as long as admit allows, and returns when all is acknowledged.
	publish  func(ctx context.Context, admit func(count int) bool, acknowledged func(count int)) error
	consumes []func(ctx context.Context, handle func([]byte)) error
}

type liteRow struct {
	name   string
	isBare bool
	open   func(context.Context) (flow, error)
}

// carried is a round's messages a second, and the size that Lite counts for each.
type carried struct{ in, out, size float64 }

// reportLite measures on the one backend that the bench has: the capped one also gets the moves, since it caps Pub/Sub too.
func (b *bench) reportLite(ctx context.Context, out io.Writer) error {
	if err := errors.Join(
		b.call(ctx, http.MethodPost, "/admin/v2/tenants/public", []byte(`{"allowedClusters":["standalone","standalone-lite"]}`), nil),
		b.call(ctx, http.MethodPost, "/admin/v2/namespaces/public/default/replication", []byte(`["standalone-lite"]`), nil),
	); err != nil {
		return err
	}
	if !b.capped {
		return b.reportPartition(ctx, out, "Capacity lifted", b.rounds, b.window/4, b.window/3)
	}
	// The warm-up outlasts the second of capacity that a partition has saved.
	if err := b.reportPartition(ctx, out, "Capacity enforced", 1, b.window/3, b.window); err != nil {
		return err
	}
	return b.reportPauses(ctx, out)
}

func (b *bench) reportPartition(ctx context.Context, out io.Writer, title string, rounds int, warmUp, window time.Duration) error {
	rows := slices.DeleteFunc([]liteRow{
		{name: "`pscompat`, defaults", isBare: true, open: b.openPscompat(false)},
		{name: "`pscompat`, large batches", isBare: true, open: b.openPscompat(true)},
		{name: "pulsub's workers", open: b.openWorkers},
		{name: "pulsub's workers over HTTP", open: b.openHosted},
	}, func(r liteRow) bool { return !b.wants(title + ": " + r.name) })
	if len(rows) == 0 {
		return nil
	}
	samples := make([][]carried, len(rows))
	for range rounds {
		for i, r := range rows {
			_, err := b.round(ctx, func(ctx context.Context) (sample, error) {
				measured, err := b.carry(ctx, r, warmUp, window)
				samples[i] = append(samples[i], measured)
				return sample{}, err
			})
			if err != nil {
				return fmt.Errorf("%s: %s: %w", title, r.name, err)
			}
		}
	}
	medians, bare := make([]carried, len(rows)), 0.0
	for i, r := range rows {
		slices.SortFunc(samples[i], func(a, b carried) int { return int(a.out - b.out) })
		if medians[i] = quantile(samples[i], 0.5); r.isBare {
			bare = max(bare, medians[i].out)
		}
	}
	_, _ = fmt.Fprintf(out, "| %s | Payloads in, MiB/s | Out | As Lite counts, in | Out | Of the faster `pscompat` |\n| --- | --- | --- | --- | --- | --- |\n", title)
	for i, m := range medians {
		share := ""
		if bare > 0 {
			share = fmt.Sprintf("%.0f%%", 100*m.out/bare)
		}
		_, _ = fmt.Fprintf(out, "| %s | %.1f | %.1f | %.1f | %.1f | %s |\n",
			rows[i].name, m.in*messageBytes/mib, m.out*messageBytes/mib, m.in*m.size/mib, m.out*m.size/mib, share)
	}
	_, err := fmt.Fprintln(out)
	return err
}

// carry runs a row's traffic, and fails unless Lite and each subscription then have just as many messages as were acknowledged.
func (b *bench) carry(ctx context.Context, r liteRow, warmUp, window time.Duration) (measured carried, err error) {
	f, err := r.open(ctx)
	if err != nil {
		return measured, err
	}
	var sent, acknowledged atomic.Int64
	var first, second atomic.Int64
	var ended atomic.Bool
	slowest := func() int64 { return min(first.Load(), second.Load()) }
	consume := func(ctx context.Context) error {
		consumers, ctx := errgroup.WithContext(ctx)
		for i, received := range [liteSubscriptions]*atomic.Int64{&first, &second} {
			consumers.Go(func() error { return f.consumes[i](ctx, func([]byte) { received.Add(1) }) })
		}
		return consumers.Wait()
	}
	err = while(ctx, consume, func(ctx context.Context) error {
		var publishing errgroup.Group
		publishing.Go(func() error {
			return f.publish(ctx, func(count int) bool {
				admitted := sent.Add(int64(count))
				hasRoom := func() bool { return admitted-acknowledged.Load() <= liteOutstanding && admitted-slowest() <= liteLead }
				return await(ctx, func() bool { return ended.Load() || hasRoom() }) == nil && !ended.Load()
			}, func(count int) { acknowledged.Add(int64(count)) })
		})
		time.Sleep(warmUp)
		rates := slopes(window, acknowledged.Load, func() int64 { return first.Load() + second.Load() })
		measured.in, measured.out = rates[0], rates[1]
		ended.Store(true)
		if err := publishing.Wait(); err != nil {
			return err
		}
		return await(ctx, func() bool { return slowest() >= acknowledged.Load() })
	})
	if err != nil {
		return measured, err
	}
	held, err := b.lite.stats.ComputeMessageStats(ctx, &pb.ComputeMessageStatsRequest{Topic: f.liteTopic})
	if want := acknowledged.Load(); err == nil && (want == 0 || held.GetMessageCount() != want || first.Load() != want || second.Load() != want) {
		err = fmt.Errorf("%d messages were acknowledged, but Lite has %d, and %d and %d arrived", want, held.GetMessageCount(), first.Load(), second.Load())
	}
	measured.size = float64(held.GetMessageBytes()) / float64(held.GetMessageCount())
	return measured, err
}

// slopes gives each counter's rise a second, by least squares: batches make it rise in steps of up to a quarter of a second's worth.
func slopes(window time.Duration, counters ...func() int64) []float64 {
	var n, sumT, sumTT float64
	sumY, sumTY := make([]float64, len(counters)), make([]float64, len(counters))
	for began := time.Now(); n < 2 || time.Since(began) < window; time.Sleep(sampleEvery) {
		t := time.Since(began).Seconds()
		n, sumT, sumTT = n+1, sumT+t, sumTT+t*t
		for i, read := range counters {
			y := float64(read())
			sumY[i], sumTY[i] = sumY[i]+y, sumTY[i]+t*y
		}
	}
	rates := make([]float64, len(counters))
	for i := range rates {
		rates[i] = (n*sumTY[i] - sumT*sumY[i]) / (n*sumTT - sumT*sumT)
	}
	return rates
}

func await(ctx context.Context, done func() bool) error {
	for !done() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}
