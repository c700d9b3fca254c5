package lite

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/backendtest"
)

// The service runs in this process without Lite's throttles, so its time and allocations are in the figures.
const benchMessages, benchPayloadBytes = 1000, 1024

func benchEntries() []pulsar.Entry {
	entries := backendtest.Entries(0, benchMessages)
	for i := range entries {
		entries[i].Message = pulsar.Message{Payload: make([]byte, benchPayloadBytes), Key: "key", HasKey: true, Producer: "bench"}
	}
	return entries
}

func BenchmarkAppend(b *testing.B) {
	r, entries := newRig(b), benchEntries()
	b.SetBytes(benchMessages * benchPayloadBytes)
	b.ReportAllocs()
	for b.Loop() {
		_, err := r.Append(b.Context(), r.topic, entries)
		require.NoError(b, err)
	}
}

func BenchmarkBacklogRead(b *testing.B) {
	const batches = 64
	r, entries := newRig(b), benchEntries()
	for range batches {
		require.NoError(b, r.Publish(b.Context(), r.topic, entries))
	}
	b.SetBytes(batches * benchMessages * benchPayloadBytes)
	b.ReportAllocs()
	for b.Loop() {
		s, err := r.subscribeWhenFree(b.Context(), r.subscription, cursorTarget(0))
		require.NoError(b, err)
		s.start(backend.Window{Messages: 10_000, Bytes: 16 << 20})
		for s.next < batches*benchMessages {
			_, err := s.Receive()
			require.NoError(b, err)
		}
		s.close()
	}
}
