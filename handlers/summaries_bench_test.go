package handlers_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func BenchmarkTenThousandTopics(b *testing.B) {
	srv := pulsubtest.StartWithTopics(b, 10_000)
	get := func(b *testing.B, route string) {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, srv.URL+route, nil)
		require.NoError(b, err)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(b, err)
		defer reply.Body.Close()
		_, err = io.Copy(io.Discard, reply.Body)
		require.NoError(b, err)
		require.Equal(b, http.StatusOK, reply.StatusCode)
	}
	defer http.DefaultClient.CloseIdleConnections()
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			srv.Restart()
			b.StartTimer()
			get(b, "/pulsub/v1/topics")
		}
	})
	require.Equal(b, 10_000, summaries(srv.Client, "").Total)
	for _, c := range [][2]string{
		{"page", "/pulsub/v1/topics?sort=backlog&order=desc"}, {"search", "/pulsub/v1/topics?search=t99"},
		{"tree", "/pulsub/v1/namespaces"}, {"overview", "/pulsub/v1/overview"}, {"scrape", "/metrics"},
	} {
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				get(b, c[1])
			}
		})
	}
}
