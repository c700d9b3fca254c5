package pubsub

import (
	"context"
	"fmt"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
	"github.com/pulsub/pulsub/translate"
)

const (
	countMetric = "pubsub.googleapis.com/subscription/num_undelivered_messages"
	ageMetric   = "pubsub.googleapis.com/subscription/oldest_unacked_message_age"
	// sampleWindow holds a few of Google's samples, which are a minute apart and show up to two minutes late.
	sampleWindow   = 6 * time.Minute
	seriesPageSize = 10_000
)

type metricClient = *monitoring.MetricClient

// metricOptions leave out the location: Monitoring has one endpoint for all regions.
func (c *Config) metricOptions() ([]option.ClientOption, error) {
	global := *c
	global.Location = ""
	return global.clientOptions()
}

// Timing implements backend.Backend. An Endpoint is taken to share this machine's clock.
func (b *Backend) Timing() backend.Timing {
	if b.isGoogle {
		return backend.Timing{SampleEvery: time.Minute, SampleBlur: time.Minute, ClockSkew: time.Second}
	}
	return backend.Timing{SampleEvery: 250 * time.Millisecond}
}

// Backlogs implements backend.Backend, with one query of Cloud Monitoring for counts and one for ages.
func (b *Backend) Backlogs(ctx context.Context, _ ...string) (map[string]backend.Sample, error) {
	samples := map[string]backend.Sample{}
	err := b.eachNewest(ctx, countMetric, func(subscription string, at time.Time, count int64) {
		if at.After(samples[subscription].At) {
			samples[subscription] = backend.Sample{At: at, Messages: count}
		}
	})
	if !b.isGoogle && remote.HasCode(err, codes.Unimplemented) {
		return nil, nil //nolint:nilnil // Google's emulator has no Monitoring.
	}
	if err == nil {
		err = b.eachNewest(ctx, ageMetric, func(subscription string, at time.Time, seconds int64) {
			// An age from before the count might also be from before a seek.
			if sample := samples[subscription]; sample.Messages > 0 && !at.Before(sample.At) {
				sample.Oldest = at.Add(-time.Duration(seconds+1) * time.Second)
				samples[subscription] = sample
			}
		})
	}
	if err != nil {
		return nil, remote.Describe("read from Cloud Monitoring the backlogs of", b.project, err)
	}
	return samples, nil
}

// eachNewest visits the newest point of each series of a metric that is about a subscription of pulsub's.
func (b *Backend) eachNewest(ctx context.Context, metric string, visit func(subscription string, at time.Time, value int64)) error {
	now := time.Now()
	query := &monitoringpb.ListTimeSeriesRequest{
		Name: b.project, Filter: fmt.Sprintf("metric.type = %q", metric),
		Interval: &monitoringpb.TimeInterval{StartTime: timestamppb.New(now.Add(-sampleWindow)), EndTime: timestamppb.New(now)},
	}
	// Monitoring has a quota of its own, so these calls are not paced with Pub/Sub's.
	return remote.EachListed(ctx, remote.Policy{Timeout: b.admin.Timeout}, &b.metrics, seriesPageSize, func(ctx context.Context, client metricClient) iterator.Pageable {
		return client.ListTimeSeries(ctx, query)
	}, func(series *monitoringpb.TimeSeries) {
		subscription := series.GetResource().GetLabels()["subscription_id"]
		if points := series.GetPoints(); len(points) > 0 && translate.IsOwnedID(subscription) {
			visit(subscription, points[0].GetInterval().GetEndTime().AsTime(), points[0].GetValue().GetInt64Value())
		}
	})
}
