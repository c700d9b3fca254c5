package handlers

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASocketBeyondTheLimitIsToldToRetry(t *testing.T) {
	t.Parallel()
	a := New(Config{Logger: slog.New(slog.DiscardHandler)})
	require.True(t, a.sockets.places.TryAcquire(MaxSockets))
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/ws/v3/consumer/s?topics=t", nil)
	request.Header.Set("Upgrade", "websocket")
	reply := httptest.NewRecorder()
	a.ServeHTTP(reply, request)
	require.Equal(t, http.StatusServiceUnavailable, reply.Code)
	require.Contains(t, reply.Body.String(), "limit of 10000 sockets")
}

func TestAnOriginIsComparedByItsHostName(t *testing.T) {
	t.Parallel()
	for origin, own := range map[string]bool{
		"https://Pulsub.example": true, "http://pulsub.example:3000": true, "pulsub.example:8080": true,
		"https://pulsub.example.org": false, "https://shop.pulsub.example": false, "https://pulsub.example@shop.example": false,
	} {
		require.Equal(t, own, isOwnOrigin(origin, "pulsub.example:8080"), origin)
	}
}
