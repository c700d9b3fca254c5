// Package history keeps the rates and backlog of each topic, and of all together, in Postgres.
//
// One replica samples for all. A topic gets a row only while it has traffic or its sizes change, and rows are
// merged as they age, so a topic never has more than about 1,400.
package history

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/observe/summary"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/store"
)

const (
	// Kept is how far back the history goes.
	Kept = 31 * 24 * time.Hour
	// finePoints is how many of the finest samples a topic keeps: an hour's.
	finePoints = 360
)

// tier is samples of one span, kept for a time.
type tier struct{ span, kept time.Duration }

// Config is what a Recorder needs.
type Config struct {
	Store     *store.Store
	Catalog   *catalog.Catalog
	Replica   *replica.Replica
	Logger    *slog.Logger
	Summaries *summary.Service
	// SampleEvery must divide five minutes. It is stats.RateWindow if zero, so that the rates cover all of the time.
	SampleEvery time.Duration
}

// Recorder writes and reads the history.
type Recorder struct {
	config Config
	tiers  []tier
	tasks  *parallel.Tasks
}

// Start begins to sample, whenever this replica leads.
func Start(config Config) *Recorder {
	finest := cmp.Or(config.SampleEvery, stats.RateWindow)
	r := &Recorder{config: config, tiers: []tier{{finest, finePoints * finest}, {5 * time.Minute, 24 * time.Hour}, {time.Hour, Kept}}}
	r.tasks = parallel.NewTasks(context.Background())
	var written map[int64]store.Sample
	r.repeat(finest, "recording", func(ctx context.Context, now time.Time) (err error) {
		written, err = r.record(ctx, now, written)
		return err
	})
	r.repeat(r.tiers[1].span, "thinning", r.Thin)
	return r
}

// Close waits for a write in progress.
func (r *Recorder) Close() { r.tasks.Close() }

// repeat runs a job at each multiple of a period, which it is given, if this replica leads then.
func (r *Recorder) repeat(period time.Duration, what string, job func(context.Context, time.Time) error) {
	r.tasks.Go(func(ctx context.Context) {
		for {
			due := time.Now().Truncate(period).Add(period)
			if gax.Sleep(ctx, time.Until(due)) != nil {
				return
			}
			// An outage of Postgres is logged by the owner.
			if _, err := r.config.Replica.ID(); err != nil {
				continue
			}
			if err := job(ctx, due); err != nil && ctx.Err() == nil {
				r.config.Logger.Warn(what+" the history failed; it is tried again later", "error", err)
			}
		}
	})
}

func (r *Recorder) leads(ctx context.Context) (bool, error) {
	self, err := r.config.Replica.ID()
	if err != nil {
		return false, err
	}
	live, err := r.config.Store.ReplicasWithFigures(ctx)
	return len(live) > 0 && live[0].ID == self, err
}

// record takes and gives each topic's latest sample, or nil if another replica may have written since.
func (r *Recorder) record(ctx context.Context, end time.Time, written map[int64]store.Sample) (map[int64]store.Sample, error) {
	if leads, err := r.leads(ctx); !leads {
		return nil, err
	}
	if written == nil {
		latest, err := r.config.Store.HistoryLatest(ctx)
		if err != nil {
			return nil, err
		}
		written = map[int64]store.Sample{}
		for _, sample := range latest {
			written[sample.TopicID] = sample
		}
	}
	survey, err := r.config.Summaries.Survey(ctx)
	if err != nil {
		return nil, err
	}
	var changed []store.Sample
	current := make(map[int64]store.Sample, len(written))
	note := func(id int64, totals summary.Totals) {
		sample := r.sampleOf(id, end, totals)
		if last, known := written[id]; known && last.Settled && sample.Settled && hasSameSizes(last, sample) {
			sample = last
		} else {
			changed = append(changed, sample)
		}
		current[id] = sample
	}
	var all summary.Totals
	for i := range survey.Topics {
		var one summary.Totals
		one.Add(&survey.Topics[i])
		all.Add(&survey.Topics[i])
		if one.UnknownRates == 0 {
			note(survey.Topics[i].Meta.ID, one)
		}
	}
	if all.UnknownBacklogs < all.Topics {
		all.UnknownBacklogs = 0 // The installation's line is the sum of what is known, as in the overview.
	}
	if note(store.WholeInstallation, all); len(changed) > 0 {
		if err := r.config.Store.HistoryAdd(ctx, changed); err != nil {
			return nil, err
		}
	}
	return current, nil
}

func (r *Recorder) sampleOf(id int64, end time.Time, totals summary.Totals) store.Sample {
	span := r.tiers[0].span.Milliseconds()
	sample := store.Sample{
		TopicID: id, Begins: end.UnixMilli() - span, Span: span, Storage: totals.StorageSize, Settled: totals.Rates == summary.Rates{},
		RateIn: float32(totals.MsgRateIn), RateOut: float32(totals.MsgRateOut),
		ThroughputIn: float32(totals.MsgThroughputIn), ThroughputOut: float32(totals.MsgThroughputOut),
	}
	if totals.UnknownBacklogs == 0 {
		sample.Backlog = new(totals.Backlog)
	}
	return sample
}

func hasSameSizes(a, b store.Sample) bool {
	if a.Backlog == nil || b.Backlog == nil {
		return a.Backlog == b.Backlog && a.Storage == b.Storage
	}
	return *a.Backlog == *b.Backlog && a.Storage == b.Storage
}

// Thin merges the samples that have outlived their tier, and drops the oldest, if this replica leads.
func (r *Recorder) Thin(ctx context.Context, now time.Time) error {
	if leads, err := r.leads(ctx); !leads {
		return err
	}
	for level, t := range r.tiers {
		step := func() (bool, error) { return r.config.Store.HistoryForget(ctx, level, now.Add(-t.kept).UnixMilli()) }
		if level+1 < len(r.tiers) {
			span := r.tiers[level+1].span
			step = func() (bool, error) {
				return r.config.Store.HistoryThin(ctx, level, span.Milliseconds(), now.Add(-t.kept).Truncate(span).UnixMilli())
			}
		}
		for done := false; !done; {
			var err error
			if done, err = step(); err != nil {
				return err
			}
		}
	}
	return nil
}
