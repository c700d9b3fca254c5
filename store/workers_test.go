package store

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
)

func TestAReplacedWorkerLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	s, ctx, name := openStore(t, pgtest.URL(t)), t.Context(), WorkerName{Tenant: "public", Name: "w"}
	old, next := register(t, s, "http://old"), register(t, s, "http://next")
	require.NoError(t, s.CatalogWrite(ctx, func(_ context.Context, tx *Tx) error {
		tx.WorkerInsert(name, []byte(`{}`), "", old.ID)
		return nil
	}))
	available := func() []WorkerName {
		names, err := s.WorkersAvailable(ctx, next.ID)
		require.NoError(t, err)
		return names
	}
	_, replaced, err := s.WorkerAcquire(ctx, name, old.ID)
	require.NoError(t, err)
	row, _, err := s.WorkerAcquire(ctx, name, next.ID)
	require.NoError(t, err)
	require.Nil(t, row, "its holder is alive")
	require.Empty(t, available())

	runSQL(t, s, `UPDATE replicas SET expires_at = now() WHERE url = 'http://old'`)
	require.Equal(t, []WorkerName{name}, available())
	row, updated, err := s.WorkerAcquire(ctx, name, next.ID)
	require.NoError(t, err)
	current, err := s.WorkerUpdate(ctx, updated, row)
	require.NoError(t, err)

	stale := &Worker{Spec: []byte(`"stale"`), Failed: true, Report: []byte(`"stale"`)}
	for _, lease := range []WorkerLease{replaced, updated} {
		written, err := s.WorkersReport(ctx, []WorkerReport{{Lease: lease, Report: stale.Report}, {Lease: current, Report: []byte(`"current"`)}})
		require.NoError(t, err)
		require.Equal(t, []WorkerLease{current}, written)
		_, err = s.WorkerUpdate(ctx, lease, stale)
		require.ErrorIs(t, err, ErrFenced)
		require.ErrorIs(t, s.WorkerRelease(ctx, lease, stale), ErrFenced)
		require.ErrorIs(t, s.WorkerDelete(ctx, lease), ErrFenced)
	}
	row, err = s.WorkerGet(ctx, name, old.ID)
	require.NoError(t, err)
	require.Equal(t, &Worker{WorkerName: name, Spec: []byte(`{}`), Wanted: true, Report: []byte(`"current"`), Holder: "http://next"}, row)
}
