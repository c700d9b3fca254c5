package history

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Series is evenly spaced points, oldest first.
type Series struct {
	StepSeconds float64 `json:"stepSeconds"`
	Points      []Point `json:"points"`
}

// Point has the mean rates of one step, and the sizes at its end. What is unknown is nil.
type Point struct {
	// Time is the start of the step, in epoch milliseconds.
	Time             int64    `json:"time"`
	MsgRateIn        *float32 `json:"msgRateIn"`
	MsgRateOut       *float32 `json:"msgRateOut"`
	MsgThroughputIn  *float32 `json:"msgThroughputIn"`
	MsgThroughputOut *float32 `json:"msgThroughputOut"`
	Backlog          *int64   `json:"backlog"`
	StorageSize      *int64   `json:"storageSize"`
}

// OfTopic gives a plain or partitioned topic's history over the last period.
func (r *Recorder) OfTopic(ctx context.Context, name pulsar.Topic, period time.Duration) (Series, error) {
	target, err := r.config.Catalog.Resolve(ctx, name)
	if err != nil {
		return Series{}, err
	}
	if target.Index != pulsar.NoPartition {
		return Series{}, pulsar.Refuse(pulsar.Invalid, "The history is kept for whole topics: ask for %s", target.Topic.Name)
	}
	return r.read(ctx, target.Topic.ID, period)
}

// OfAll gives the history of all topics together.
func (r *Recorder) OfAll(ctx context.Context, period time.Duration) (Series, error) {
	return r.read(ctx, store.WholeInstallation, period)
}

// read uses the finest step that is kept for the whole period.
func (r *Recorder) read(ctx context.Context, id int64, period time.Duration) (Series, error) {
	level := 0
	for level+1 < len(r.tiers) && r.tiers[level].kept < period {
		level++
	}
	step, end := r.tiers[level].span, time.Now().Truncate(r.tiers[0].span)
	start := end.Add(-period).Truncate(step)
	samples, err := r.config.Store.HistorySince(ctx, id, start.UnixMilli())
	return Series{StepSeconds: step.Seconds(), Points: resample(samples, start.UnixMilli(), end.UnixMilli(), step.Milliseconds())}, err
}

// resample fills a step without samples from the last one if that had settled. Otherwise no replica was recording.
func resample(samples []store.Sample, start, end, step int64) []Point {
	points := []Point{}
	var last *store.Sample
	for ; len(samples) > 0 && samples[0].Begins < start; samples = samples[1:] {
		last = &samples[0]
	}
	for begins := start; begins < end; begins += step {
		var total store.Sample
		sampled := false
		for ; len(samples) > 0 && samples[0].Begins < begins+step; samples = samples[1:] {
			last, sampled = &samples[0], true
			total.RateIn += last.RateIn * float32(last.Span)
			total.RateOut += last.RateOut * float32(last.Span)
			total.ThroughputIn += last.ThroughputIn * float32(last.Span)
			total.ThroughputOut += last.ThroughputOut * float32(last.Span)
		}
		isLatest := begins+step >= end
		if last == nil || (!sampled && !last.Settled) {
			if !isLatest { // The latest may only be on its way.
				points = append(points, Point{Time: begins})
			}
			continue
		}
		covered := float32(min(step, end-begins))
		if isLatest && !last.Settled {
			covered = float32(last.Begins + last.Span - begins)
		}
		points = append(points, Point{
			Time: begins, Backlog: last.Backlog, StorageSize: &last.Storage,
			MsgRateIn: new(total.RateIn / covered), MsgRateOut: new(total.RateOut / covered),
			MsgThroughputIn: new(total.ThroughputIn / covered), MsgThroughputOut: new(total.ThroughputOut / covered),
		})
	}
	return points
}
