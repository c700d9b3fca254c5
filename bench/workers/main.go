// Command bench measures the publish and consume workers beside Google's bare Go client.
//
//	go run ./bench/workers
//
// All rows use one embedded Pub/Sub, unthrottled, on a Postgres with fsync on. Those two run in a child
// process. The clients, the workers and the pulsub server share this one. Messages are 1 KiB. The rounds
// of the rows take turns, so that other load on the machine falls on all alike.
//
//	go run ./bench/workers -lite
//
// measures one Lite partition beside pscompat instead, with its capacity enforced and then lifted, and the
// publishers' pause at the switch of a move. It prints Markdown.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

type options struct {
	messages, rounds, backlog int
	// paced messages are sent one by one, to time their way to a consumer.
	paced int
	only  string
	// onLite takes Lite's rows, whose longest measurement lasts for window. capped has the backend enforce Google's rates.
	onLite, capped bool
	window         time.Duration
}

func (o options) wants(title string) bool { return strings.Contains(title, o.only) }

func main() {
	o := options{paced: 300}
	flag.IntVar(&o.messages, "messages", 20_000, "messages in a round")
	flag.IntVar(&o.rounds, "rounds", 3, "rounds of each row; the table has the median")
	flag.IntVar(&o.backlog, "backlog", 20_000, "the smaller backlog of the memory rows; 0 leaves them out")
	flag.StringVar(&o.only, "only", "", "measure only the sections whose title has this text")
	flag.BoolVar(&o.onLite, "lite", false, "measure a Lite partition and a move; -only then also takes a row, as in \"lifted: pulsub\"")
	flag.DurationVar(&o.window, "window", 4500*time.Millisecond, "with -lite, how long a row is measured under Lite's capacity")
	flag.BoolVar(&o.capped, "capped", false, "with -backend, enforce Google's rates")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	isBackend := flag.Bool("backend", false, "be the child process")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *isBackend {
		err = serveBackend(ctx, o.capped)
	} else {
		err = profiled(*profile, func() error { return runAll(ctx, o) })
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runAll(ctx context.Context, o options) error {
	if o.capped = o.onLite; o.capped {
		if err := runBesideBackend(ctx, o); err != nil {
			return err
		}
		o.capped = false
	}
	return runBesideBackend(ctx, o)
}

func profiled(path string, run func() error) error {
	if path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return run()
}

// sample is one round of one row.
type sample struct {
	took      time.Duration
	latencies []time.Duration
}

type row struct {
	name    string
	measure func(context.Context) (sample, error)
	// like names the bare row that does the same work, if that is not the section's first.
	like string
}

type section struct {
	title, legend string
	rows          []row
}

func (b *bench) report(ctx context.Context, out io.Writer) error {
	if b.onLite {
		return b.reportLite(ctx, out)
	}
	for _, s := range []section{b.publishing(), b.consuming(), b.forwarding()} {
		if !b.wants(s.title) {
			continue
		}
		samples := map[string][]sample{}
		for range b.rounds {
			for _, r := range s.rows {
				measured, err := b.round(ctx, r.measure)
				if err != nil {
					return fmt.Errorf("%s: %s: %w", s.title, r.name, err)
				}
				samples[r.name] = append(samples[r.name], measured)
			}
		}
		if err := b.print(out, s, samples); err != nil {
			return err
		}
	}
	if b.backlog == 0 || !b.wants(memoryTitle) {
		return nil
	}
	return b.reportMemory(ctx, out)
}

func (b *bench) print(out io.Writer, s section, samples map[string][]sample) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "%s\tmsg/s\t(least-most)\tof default\tof like\tp50 ms\tp99 ms\n", s.title)
	for _, r := range s.rows {
		rates, like := b.rates(samples[r.name]), "-"
		rate := quantile(rates, 0.5)
		if r.like != "" {
			like = fmt.Sprintf("%.0f%%", 100*rate/quantile(b.rates(samples[r.like]), 0.5))
		}
		_, _ = fmt.Fprintf(table, "%s\t%.0f\t(%.0f-%.0f)\t%.0f%%\t%s\t%s\n", r.name, rate, rates[0], rates[len(rates)-1],
			100*rate/quantile(b.rates(samples[s.rows[0].name]), 0.5), like, percentiles(samples[r.name]))
	}
	_, _ = fmt.Fprintf(table, "\n%s\n\n", s.legend)
	return table.Flush()
}

// rates are sorted.
func (b *bench) rates(samples []sample) []float64 {
	rates := make([]float64, len(samples))
	for i, s := range samples {
		rates[i] = float64(b.messages) / s.took.Seconds()
	}
	slices.Sort(rates)
	return rates
}

func percentiles(samples []sample) string {
	var all []time.Duration
	for _, s := range samples {
		all = append(all, s.latencies...)
	}
	if len(all) == 0 {
		return "-\t-"
	}
	slices.Sort(all)
	return fmt.Sprintf("%.1f\t%.1f", quantile(all, 0.5).Seconds()*1000, quantile(all, 0.99).Seconds()*1000)
}

func quantile[T any](sorted []T, q float64) T { return sorted[int(q*float64(len(sorted)))] }
