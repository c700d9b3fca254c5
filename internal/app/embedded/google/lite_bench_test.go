package google_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"golang.org/x/sync/errgroup"
)

// BenchmarkLite reports the MiB/s of 1 KiB messages through one unthrottled partition, with the clients in
// the same process: published with no reader, read from that backlog, and published while two readers keep up.
func BenchmarkLite(b *testing.B) {
	const messages = 100_000
	for _, size := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			l := liteOn(startDurable(b)).withOrders(liteTopic(1))
			batch := slices.Repeat([]*pb.PubSubMessage{{
				Data: make([]byte, 1024), Attributes: map[string]*pb.AttributeValues{"name": {Values: [][]byte{[]byte("value")}}},
			}}, size)
			publish := func(g *errgroup.Group) {
				p := l.publisher("")
				req := &pb.PublishRequest{RequestType: &pb.PublishRequest_MessagePublishRequest{
					MessagePublishRequest: &pb.MessagePublishRequest{Messages: batch},
				}}
				g.Go(func() error { return countTo(messages, func() (int, error) { return size, p.Send(req) }) })
				g.Go(func() error { return countTo(messages, func() (int, error) { return size, errOf(p.Recv()) }) })
			}
			var from int64
			read := func(g *errgroup.Group) {
				s := l.subscribe(atOffset(from)).allow(messages, math.MaxInt64)
				g.Go(func() error {
					return countTo(messages, func() (int, error) {
						reply, err := s.Recv()
						return len(reply.GetMessages().GetMessages()), err
					})
				})
			}
			timer := &load{harness: l.base}
			var published, drained, live time.Duration
			for b.Loop() {
				published += timer.time(publish)
				drained += timer.time(read)
				from += messages
				live += timer.time(read, read, publish)
				from += messages
			}
			mib := float64(b.N) * messages / 1024
			b.ReportMetric(mib/published.Seconds(), "published-MiB/s")
			b.ReportMetric(mib/drained.Seconds(), "drained-MiB/s")
			b.ReportMetric(mib/live.Seconds(), "live-MiB/s")
		})
	}
}

func countTo(total int, step func() (int, error)) error {
	for total > 0 {
		n, err := step()
		if err != nil {
			return err
		}
		total -= n
	}
	return nil
}
