package workers

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/store"
)

func TestAPanicFailsOnlyItsWorker(t *testing.T) {
	// Without a Reach, the start dereferences nil.
	s := &Supervisor{config: Config{Auth: &auth.Authority{}, Logger: slog.New(slog.DiscardHandler)}, life: t.Context()}
	r := s.newRun(held{row: store.Worker{Wanted: true, Spec: []byte(`{"kind":"publish"}`), Report: []byte(`{"counters":{"published":7}}`)}})

	r.live()

	require.NoError(t, r.awaitStart(t.Context()))
	status := describe(r.snapshot()).Status
	require.Equal(t, Failed, status.State)
	require.Equal(t, errPanicked.Error(), status.LastError)
	require.EqualValues(t, 7, status.Counters.Published)
}
