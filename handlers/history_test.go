package handlers_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/observe/history"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func historyOf(c pulsubtest.Client, route string) (series history.Series) {
	c.JSON(http.MethodGet, "/pulsub/v1/"+route, nil, &series)
	return series
}

func awaitHistory(t *testing.T, c pulsubtest.Client, route string, matches func(history.Point) bool) {
	t.Helper()
	pulsubtest.Eventually(t, route+" has the point", func() bool {
		return slices.ContainsFunc(historyOf(c, route).Points, func(p history.Point) bool { return p.Backlog != nil && matches(p) })
	})
}

func TestHistoryOutlastsARestartAndIsWrittenOnlyForChanges(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, quickFigures)
	srv.CreateTopic("idle", 0, "s")
	srv.Publish(srv.CreateTopic("t", 2, "s"), "a", "b", "c")
	busy := func(p history.Point) bool { return *p.Backlog == 3 && *p.MsgRateIn > 0 }
	awaitHistory(t, srv.Client, "history?topic=t&seconds=36", busy)
	awaitHistory(t, srv.Client, "overview/history?seconds=36", busy)

	srv.Restart()
	other := srv.Replica()
	awaitHistory(t, other.Client, "history?topic=t&seconds=36", busy)
	settledSince := func(since time.Time) func(history.Point) bool {
		return func(p history.Point) bool { return p.Time > since.UnixMilli() && *p.Backlog == 3 && *p.MsgRateIn == 0 }
	}
	awaitHistory(t, other.Client, "overview/history?seconds=36", settledSince(time.Now()))
	rows := srv.Rows("history")
	srv.Shutdown() // Whichever led, the other carries on from what is stored.
	awaitHistory(t, other.Client, "history?topic=t&seconds=36", settledSince(time.Now().Add(300*time.Millisecond)))
	other.CreateTopic("new", 0)
	awaitHistory(t, other.Client, "history?topic=new&seconds=36", func(p history.Point) bool { return *p.Backlog == 0 })
	require.Equal(t, rows+1, srv.Rows("history"), "only the new topic has changed")

	other.Expect(404, "GET", "/pulsub/v1/history?topic=missing", nil)
	other.Expect(400, "GET", "/pulsub/v1/history?topic=t-partition-0", nil)
	other.Expect(400, "GET", "/pulsub/v1/history?topic=t&seconds=2678401", nil)
}

func TestThinningKeepsTheSeriesAndBoundsTheRows(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.CreateTopic("t", 0)
	hour := time.Now().Truncate(time.Hour)
	// Each burst is 10 minutes at 6 a second, which leaves a backlog of its age in hours. Topic 99 has been deleted.
	for _, hoursAgo := range []int{900, 800, 48, 3} {
		execute(t, srv, fmt.Sprintf(`
			INSERT INTO history SELECT id, %d + n * 10000, 10000, %d * n / 60, 0, CASE WHEN n < 60 THEN 6 ELSE 0 END, 0, 0, 0, 0, n = 60
			FROM generate_series(0, 60) n, (SELECT id FROM topics UNION SELECT 99) ids`, hour.Add(-time.Duration(hoursAgo)*time.Hour).UnixMilli(), hoursAgo))
	}
	pointAt := func(seconds int, at time.Time) []float64 {
		points := historyOf(srv.Client, fmt.Sprint("history?topic=t&seconds=", seconds)).Points
		require.LessOrEqual(t, len(points), 745)
		p := points[slices.IndexFunc(points, func(p history.Point) bool { return p.Time == at.UnixMilli() })]
		return []float64{float64(*p.MsgRateIn), float64(*p.Backlog)}
	}
	const day, month = 86400, 31 * 86400
	for range 2 {
		require.Equal(t, []float64{0, 800}, pointAt(month, hour.Add(-700*time.Hour)), "a backlog from before the period still holds")
		require.Equal(t, []float64{1, 48}, pointAt(month, hour.Add(-48*time.Hour)))
		require.Equal(t, []float64{6, 2}, pointAt(day, hour.Add(-175*time.Minute)))
		require.Equal(t, []float64{0, 3}, pointAt(day, hour.Add(-2*time.Hour)))
		require.NoError(t, srv.History.Thin(t.Context(), time.Now()))
	}
	old := execute(t, srv, fmt.Sprint("SELECT FROM history WHERE begins < ", hour.Add(-time.Hour).UnixMilli()))
	require.EqualValues(t, 5, old, "one for each of two old bursts, and three for the last")
}
