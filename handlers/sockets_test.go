package handlers

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/observe/metrics"
)

func TestASocketBeyondTheLimitIsToldToRetry(t *testing.T) {
	t.Parallel()
	a := New(Config{Auth: &auth.Authority{}, Metrics: &metrics.Metrics{Requests: metrics.NewRequests()}, Logger: slog.New(slog.DiscardHandler)})
	require.True(t, a.sockets.places.TryAcquire(MaxSockets))
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/ws/v3/consumer/s?topics=t", nil)
	request.Header.Set("Upgrade", "websocket")
	reply := httptest.NewRecorder()
	a.ServeHTTP(reply, request)
	require.Equal(t, http.StatusServiceUnavailable, reply.Code)
	require.Contains(t, reply.Body.String(), "limit of 10000 sockets")
}
