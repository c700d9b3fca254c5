package metrics

import (
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Outcome is what a request is counted under. Its values must come from a small set.
type Outcome struct {
	Method, Route string
	Status        int
	// FromPeer keeps a request that another replica has passed on from being counted twice.
	FromPeer bool
}

// Requests counts and times the API's requests.
type Requests struct {
	answered, fromPeers *prometheus.CounterVec
	durations           *prometheus.HistogramVec

	// known is replaced, never changed, so that counting takes no lock.
	known  atomic.Pointer[map[Outcome]requestSeries]
	adding sync.Mutex
}

type requestSeries struct {
	count    prometheus.Counter
	duration prometheus.Observer
}

// NewRequests has counted none yet.
func NewRequests() *Requests {
	names := []string{"method", "route", "code"}
	r := &Requests{
		answered:  prometheus.NewCounterVec(prometheus.CounterOpts{Name: "pulsub_http_requests_total", Help: "Requests of clients."}, names),
		fromPeers: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "pulsub_peer_requests_total", Help: "Requests of other replicas."}, names),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pulsub_http_request_duration_seconds", Help: "Time to answer a client, with any wait that it asked for.",
			Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60},
		}, names[:2]),
	}
	r.known.Store(&map[Outcome]requestSeries{})
	return r
}

// Count allocates nothing, but for the first request of its outcome.
func (r *Requests) Count(outcome Outcome, took time.Duration) {
	series, known := (*r.known.Load())[outcome]
	if !known {
		series = r.add(outcome)
	}
	if series.count.Inc(); series.duration != nil {
		series.duration.Observe(took.Seconds())
	}
}

func (r *Requests) add(outcome Outcome) (series requestSeries) {
	if code := strconv.Itoa(outcome.Status); outcome.FromPeer {
		series.count = r.fromPeers.WithLabelValues(outcome.Method, outcome.Route, code)
	} else {
		series.count, series.duration = r.answered.WithLabelValues(outcome.Method, outcome.Route, code), r.durations.WithLabelValues(outcome.Method, outcome.Route)
	}
	r.adding.Lock()
	defer r.adding.Unlock()
	known := maps.Clone(*r.known.Load())
	known[outcome] = series
	r.known.Store(&known)
	return series
}
