// Package usage counts a replica's calls to Google, and how much of each quota they take.
package usage

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Budget is how much pulsub uses of one of Google's limits. What others use of the project is not counted.
type Budget struct {
	Project string `json:"project"`
	// Region is set for a limit that each region has.
	Region string `json:"region,omitempty"`
	Name   string `json:"name"`
	Used   int    `json:"used"`
	Limit  int    `json:"limit"`
}

// Sum adds up the uses of each limit, and puts them in order.
func Sum(parts []Budget) []Budget {
	used := map[Budget]int{}
	for _, part := range parts {
		used[Budget{Project: part.Project, Region: part.Region, Name: part.Name, Limit: part.Limit}] += part.Used
	}
	sums := make([]Budget, 0, len(used))
	for budget, count := range used {
		budget.Used = count
		sums = append(sums, budget)
	}
	slices.SortFunc(sums, func(a, b Budget) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Region, b.Region), cmp.Compare(a.Name, b.Name))
	})
	return sums
}

// Meter is a Prometheus collector of the calls, and is safe for concurrent use.
type Meter struct {
	calls     *prometheus.CounterVec
	durations *prometheus.HistogramVec
	streams   *prometheus.GaugeVec

	mu sync.Mutex
	// minutes are by quota, whose Used is zero.
	minutes map[Budget]*minute
}

// minute counts by the second.
type minute [60]struct {
	second int64
	calls  int
}

// NewMeter makes a Meter.
func NewMeter() *Meter {
	return &Meter{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "pulsub_google_calls_total", Help: "Attempts of calls to Google, and streams that have ended.",
		}, []string{"project", "service", "method", "code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pulsub_google_call_duration_seconds", Help: "Time that an attempt of a call to Google takes.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30},
		}, []string{"service", "method"}),
		streams: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "pulsub_google_streams", Help: "Streams to Google that are open.",
		}, []string{"project"}),
		minutes: map[Budget]*minute{},
	}
}

// Site counts one project's calls.
type Site struct {
	meter             *Meter
	project, location string
}

// At takes a zone or a region as the location.
func (m *Meter) At(project, location string) Site {
	m.streams.WithLabelValues(project) // It shows as 0 before the first stream.
	return Site{m, project, location}
}

// Called counts an attempt of a call. A stream has no duration.
func (s Site) Called(fullMethod, code string, took time.Duration) {
	service, method := split(fullMethod)
	s.meter.calls.WithLabelValues(s.project, service, method, code).Inc()
	if took > 0 {
		s.meter.durations.WithLabelValues(service, method).Observe(took.Seconds())
	}
	if quota, counts := quotaOf(service, method, s.project, s.location); counts {
		s.meter.spend(quota, time.Now())
	}
}

// Opened counts a stream as open until it has ended, and then as a call.
func (s Site) Opened(fullMethod string) (ended func(code string)) {
	open := s.meter.streams.WithLabelValues(s.project)
	open.Inc()
	return func(code string) {
		open.Dec()
		s.Called(fullMethod, code, 0)
	}
}

func split(fullMethod string) (service, method string) {
	method = fullMethod[strings.LastIndexByte(fullMethod, '/')+1:]
	switch {
	case strings.HasPrefix(fullMethod, "/google.cloud.pubsublite."):
		return "lite", method
	case strings.HasPrefix(fullMethod, "/google.monitoring."):
		return "monitoring", method
	}
	return "pubsub", method
}

// quotaOf knows Google's default quotas of requests. Messages themselves count against none of them.
func quotaOf(service, method, project, location string) (quota Budget, counts bool) {
	switch method {
	case "Publish", "Pull", "StreamingPull", "Acknowledge", "ModifyAckDeadline", "Subscribe", "StreamingCommitCursor":
		return quota, false
	}
	switch service {
	case "pubsub":
		return Budget{Project: project, Name: "adminCallsPerMinute", Limit: 6000}, true
	case "monitoring":
		return Budget{Project: project, Name: "monitoringQueriesPerMinute", Limit: 6000}, true
	}
	parts := strings.Split(location, "-")
	quota = Budget{Project: project, Region: strings.Join(parts[:min(len(parts), 2)], "-"), Name: "liteAdminWritesPerMinute", Limit: 600}
	switch {
	case method == "ComputeHeadCursor":
		quota.Name = "liteHeadCursorCallsPerMinute"
	case strings.HasPrefix(method, "Compute"):
		quota.Name = "liteStatsCallsPerMinute"
	case strings.HasPrefix(method, "Get") || strings.HasPrefix(method, "List"):
		quota.Name = "liteAdminReadsPerMinute"
	}
	return quota, true
}

func (m *Meter) spend(quota Budget, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.minutes[quota] == nil {
		m.minutes[quota] = &minute{}
	}
	slot := &m.minutes[quota][now.Unix()%60]
	if slot.second != now.Unix() {
		slot.second, slot.calls = now.Unix(), 0
	}
	slot.calls++
}

// LastMinute gives the use of each quota that has ever been drawn on, in order.
func (m *Meter) LastMinute(now time.Time) []Budget {
	m.mu.Lock()
	defer m.mu.Unlock()
	var budgets []Budget
	for quota, seconds := range m.minutes {
		for _, slot := range seconds {
			if now.Unix()-slot.second < 60 {
				quota.Used += slot.calls
			}
		}
		budgets = append(budgets, quota)
	}
	return Sum(budgets)
}

// Describe implements prometheus.Collector.
func (m *Meter) Describe(into chan<- *prometheus.Desc) {
	m.calls.Describe(into)
	m.durations.Describe(into)
	m.streams.Describe(into)
}

// Collect implements prometheus.Collector.
func (m *Meter) Collect(into chan<- prometheus.Metric) {
	m.calls.Collect(into)
	m.durations.Collect(into)
	m.streams.Collect(into)
}
