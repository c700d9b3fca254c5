package main

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/backend/pubsub"
)

const (
	slowGoogle = "latency=50ms,slow-creates=2s"
	// readEvery keeps the reads from being a load themselves.
	readEvery = 5 * time.Millisecond
	restFor   = 3 * time.Second
)

var changes = []struct{ name, method, path, body string }{
	{"Create 64 partitions", http.MethodPut, "/partitions", "64"},
	{"Subscribe to them", http.MethodPut, "/subscription/0", ""},
	{"Grow to 128, with that subscription", http.MethodPost, "/partitions", "128"},
	{"Delete all of it", http.MethodDelete, "/partitions", ""},
}

var reads = []struct{ name, path string }{
	{"Metadata", namespace + "/read/partitions"},
	{"Statistics of 16 partitions", namespace + "/read/partitioned-stats"},
	{"List", namespace},
}

// reportCreates times changes on a slow Google, and reads of another topic of the namespace before and during them.
func reportCreates(ctx context.Context, l *lab) error {
	progress("changing topics on a slow Google")
	google, err := l.startLocal(ctx, "", "--local-faults", slowGoogle)
	if err != nil {
		return err
	}
	s, err := l.startServer(ctx, google)
	if err != nil {
		return err
	}
	if err := s.create(ctx, namespace+"/read", 16); err != nil {
		return err
	}
	before, err := s.readDuring(ctx, func() error { return gax.Sleep(ctx, restFor) })
	if err != nil {
		return err
	}
	times := table{{"Change", "Unpaced, s", "At Google's pace, s"}}
	for _, change := range changes {
		times.add(change.name)
	}
	during, err := s.readDuring(ctx, func() error { return s.change(ctx, times[1:]) })
	if err != nil {
		return err
	}
	if err := s.stop(); err != nil {
		return err
	}
	if err := s.start(ctx, "--admin-calls-per-minute", strconv.Itoa(pubsub.DefaultAdminCallsPerMinute)); err != nil {
		return err
	}
	if err := s.change(ctx, times[1:]); err != nil {
		return err
	}
	times.print()

	latencies := table{{"Read", "Before: p50, ms", "p99, ms", "During the changes: p50, ms", "p99, ms"}}
	for i, read := range reads {
		latencies.add(read.name, quantile(before[i], 0.5), quantile(before[i], 0.99), quantile(during[i], 0.5), quantile(during[i], 0.99))
	}
	latencies.print()
	return s.stop()
}

// change makes each of the changes, and adds its time to its row.
func (s *server) change(ctx context.Context, rows table) error {
	for i, change := range changes {
		took, err := timed(func() error { return s.do(ctx, change.method, namespace+"/wide"+change.path, change.body) })
		if err != nil {
			return err
		}
		rows[i] = append(rows[i], figure("%.1f", took.Seconds()))
	}
	return nil
}

// readDuring gives the latencies of each of the reads, which are made in turn for as long as act takes.
func (s *server) readDuring(ctx context.Context, act func() error) ([][]time.Duration, error) {
	latencies := make([][]time.Duration, len(reads))
	acting, done := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		defer done()
		return act()
	})
	group.Go(func() error {
		for more := true; more; more = gax.Sleep(acting, readEvery) == nil {
			for i, read := range reads {
				took, err := timed(func() error { return s.do(ctx, http.MethodGet, read.path, "") })
				if err != nil {
					return err
				}
				latencies[i] = append(latencies[i], took)
			}
		}
		return nil
	})
	return latencies, group.Wait()
}

func quantile(latencies []time.Duration, q float64) string {
	slices.Sort(latencies)
	return figure("%.2f", millis(latencies[int(q*float64(len(latencies)))]))
}
