package monitoring

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/pubsub"
)

// maxPageSize counts series.
const maxPageSize = 1000

var filterForm = regexp.MustCompile(`^\s*metric\.type\s*=\s*"([^"]+)"\s*$`)

// gauge reads one metric from a sample.
type gauge func(at time.Time, backlog pubsub.Backlog) int64

var gauges = map[string]gauge{
	"pubsub.googleapis.com/subscription/num_undelivered_messages": func(_ time.Time, b pubsub.Backlog) int64 { return b.Messages },
	"pubsub.googleapis.com/subscription/oldest_unacked_message_age": func(at time.Time, b pubsub.Backlog) int64 {
		if b.Messages == 0 {
			return 0
		}
		return max(0, int64(at.Sub(b.Oldest)/time.Second))
	},
}

// ListTimeSeries returns one metric of a project's subscriptions, by name, each with its newest point first.
func (s *Service) ListTimeSeries(_ context.Context, req *pb.ListTimeSeriesRequest) (*pb.ListTimeSeriesResponse, error) {
	project, metricType, err := checkQuery(req)
	if err != nil {
		return nil, err
	}
	points := map[string][]*pb.Point{}
	for _, r := range slices.Backward(s.read()) {
		if !r.at.After(req.Interval.GetStartTime().AsTime()) || r.at.After(req.Interval.EndTime.AsTime()) {
			continue
		}
		at := timestamppb.New(r.at)
		for _, backlog := range r.backlogs {
			if backlog.Project == project && backlog.Subscription > req.PageToken {
				points[backlog.Subscription] = append(points[backlog.Subscription], &pb.Point{
					Interval: &pb.TimeInterval{StartTime: at, EndTime: at},
					Value:    &pb.TypedValue{Value: &pb.TypedValue_Int64Value{Int64Value: gauges[metricType](r.at, backlog)}},
				})
			}
		}
	}
	size := maxPageSize
	if req.PageSize > 0 {
		size = min(size, int(req.PageSize))
	}
	reply := &pb.ListTimeSeriesResponse{}
	names := slices.Sorted(maps.Keys(points))
	if len(names) > size {
		names, reply.NextPageToken = names[:size], names[size-1]
	}
	for _, name := range names {
		reply.TimeSeries = append(reply.TimeSeries, &pb.TimeSeries{
			Metric: &metric.Metric{Type: metricType}, MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_INT64,
			Resource: &monitoredres.MonitoredResource{
				Type: "pubsub_subscription", Labels: map[string]string{"project_id": project, "subscription_id": name},
			},
			Points: points[name],
		})
	}
	return reply, nil
}

func checkQuery(req *pb.ListTimeSeriesRequest) (project, metricType string, err error) {
	project, isProject := strings.CutPrefix(req.Name, "projects/")
	filter := filterForm.FindStringSubmatch(req.Filter)
	switch {
	case !isProject || project == "":
		return "", "", status.Error(codes.InvalidArgument, "name must be projects/{project}")
	case !req.Interval.GetEndTime().IsValid() || !req.Interval.GetStartTime().IsValid():
		return "", "", status.Error(codes.InvalidArgument, "interval must have a start_time and an end_time")
	case filter == nil || gauges[filter[1]] == nil:
		return "", "", status.Errorf(codes.Unimplemented, `the local service takes only the filter metric.type = "T", where T is %s`,
			strings.Join(slices.Sorted(maps.Keys(gauges)), " or "))
	case req.Aggregation != nil || req.SecondaryAggregation != nil || req.OrderBy != "" || req.View != pb.ListTimeSeriesRequest_FULL:
		return "", "", status.Error(codes.Unimplemented, "the local service has no aggregation, no order_by and only the view FULL")
	}
	return project, filter[1], nil
}
