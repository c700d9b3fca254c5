package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/admin/move"
	"github.com/pulsub/pulsub/store"
)

const (
	// Together the publishers of a move's topic send about 400 KB/s, which one partition on Pub/Sub can take.
	movePublishers = 4
	movePace       = 10 * time.Millisecond
	// moveMargin is how long they publish before the move, and after it.
	moveMargin = 300 * time.Millisecond
)

type pauseRow struct {
	name       string
	partitions int
	// holds has a second subscription's consumer keep a delivery, for which the switch waits as long as it ever does.
	holds bool
}

func (b *bench) reportPauses(ctx context.Context, out io.Writer) error {
	rows := slices.DeleteFunc([]pauseRow{
		{name: "1 partition", partitions: 1},
		{name: "16 partitions", partitions: 16},
		{name: "16 partitions, and a consumer that does not commit", partitions: 16, holds: true},
	}, func(r pauseRow) bool { return !b.wants("A move of " + r.name) })
	if len(rows) == 0 {
		return nil
	}
	_, _ = fmt.Fprint(out, "| A move of | Publishes | Median, ms | Longest, ms |\n| --- | --- | --- | --- |\n")
	for _, r := range rows {
		var all []time.Duration
		for range b.rounds {
			measured, err := b.round(ctx, func(ctx context.Context) (sample, error) { return b.moveUnderLoad(ctx, r) })
			if err != nil {
				return fmt.Errorf("a move of %s: %w", r.name, err)
			}
			all = append(all, measured.latencies...)
		}
		slices.Sort(all)
		_, _ = fmt.Fprintf(out, "| %s | %d | %.1f | %d |\n", r.name, len(all), quantile(all, 0.5).Seconds()*1000, slices.Max(all).Milliseconds())
	}
	_, err := fmt.Fprintln(out)
	return err
}

// moveUnderLoad times every publish. It fails if one does, or if a message never arrives.
func (b *bench) moveUnderLoad(ctx context.Context, r pauseRow) (measured sample, err error) {
	b.topics++
	name := "bench-" + strconv.Itoa(b.topics)
	path := "/admin/v2/persistent/public/default/" + name
	b.undo = append(b.undo, func(ctx context.Context) error {
		return b.call(ctx, http.MethodDelete, path+"/partitions?force=true", nil, nil)
	})
	if err := errors.Join(
		b.call(ctx, http.MethodPut, path+"/partitions", []byte(strconv.Itoa(r.partitions)), nil),
		b.call(ctx, http.MethodPut, path+"/subscription/prompt", nil, nil),
		b.call(ctx, http.MethodPut, path+"/subscription/slow", nil, nil),
	); err != nil {
		return measured, err
	}
	var arrived sync.Map
	consume := func(ctx context.Context) error { return b.consumeIDs(ctx, path+"/subscription/prompt", &arrived) }
	err = while(ctx, consume, func(ctx context.Context) error {
		var mu sync.Mutex
		var ids []string
		var ended atomic.Bool
		var publishers errgroup.Group
		for range movePublishers {
			publishers.Go(func() error {
				for ; !ended.Load(); time.Sleep(movePace) {
					began := time.Now()
					id, err := b.publishOne(ctx, path)
					if err != nil {
						return err
					}
					mu.Lock()
					ids, measured.latencies = append(ids, id), append(measured.latencies, time.Since(began))
					mu.Unlock()
				}
				return nil
			})
		}
		time.Sleep(moveMargin)
		var err error
		if r.holds {
			err = b.call(ctx, http.MethodPost, path+"/subscription/slow/receive?wait=30&deadline=600", nil, nil)
		}
		err = errors.Join(err, b.move(ctx, name))
		time.Sleep(moveMargin)
		ended.Store(true)
		if err := errors.Join(err, publishers.Wait()); err != nil {
			return err
		}
		return await(ctx, func() bool {
			ids = slices.DeleteFunc(ids, func(id string) bool { _, found := arrived.Load(id); return found })
			return len(ids) == 0
		})
	})
	return measured, err
}

func (b *bench) publishOne(ctx context.Context, path string) (id string, err error) {
	var reply struct {
		Results []struct{ MessageID, ErrorMsg string } `json:"messagePublishResults"`
	}
	if err := b.call(ctx, http.MethodPost, path+"/messages", fmt.Appendf(nil, `{"messages":[{"payload":"%s"}]}`, filler), &reply); err != nil {
		return "", err
	}
	if len(reply.Results) != 1 || reply.Results[0].ErrorMsg != "" {
		return "", fmt.Errorf("a publish failed: %v", reply.Results)
	}
	return reply.Results[0].MessageID, nil
}

func (b *bench) consumeIDs(ctx context.Context, subscription string, arrived *sync.Map) error {
	for ctx.Err() == nil {
		var delivery struct {
			Receipt  string
			Messages []struct{ MessageID string }
		}
		if err := b.call(ctx, http.MethodPost, subscription+"/receive?wait=1&max=1000", nil, &delivery); err != nil {
			return err
		}
		for _, m := range delivery.Messages {
			arrived.Store(m.MessageID, true)
		}
		// A receipt may go stale at the switch, and its messages then come again.
		_ = b.call(ctx, http.MethodPost, subscription+"/commit", fmt.Appendf(nil, `{"receipt":%q}`, delivery.Receipt), nil)
	}
	return nil
}

func (b *bench) move(ctx context.Context, name string) error {
	var status move.Status
	err := b.call(ctx, http.MethodPost, "/pulsub/v1/moves", fmt.Appendf(nil, `{"topic":%q,"cluster":"standalone"}`, name), &status)
	for ; err == nil && status.EndedAt == nil; time.Sleep(5 * movePace) {
		err = b.call(ctx, http.MethodGet, fmt.Sprint("/pulsub/v1/moves/", status.ID), nil, &status)
	}
	if err == nil && status.State != store.MoveDone {
		return fmt.Errorf("the move is %s: %s", status.State, status.Reason)
	}
	return err
}
