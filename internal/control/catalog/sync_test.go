package catalog_test

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pgtest/migrated"
	"github.com/pulsub/pulsub/store"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestACrowdOfReadersNeverHidesAWriteThatHasReturned(t *testing.T) {
	db, err := store.Open(t.Context(), migrated.URL(t))
	require.NoError(t, err)
	defer db.Close()
	writer, reader := catalog.New(db), catalog.New(db)
	defer reader.Drain()

	crowding, stop := context.WithCancel(t.Context())
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer stop()
	for range 4 {
		crowd.Go(func() {
			for crowding.Err() == nil && reader.Sync(crowding) == nil {
				runtime.Gosched()
			}
		})
	}

	for i := range 100 {
		name := "tenant-" + strconv.Itoa(i)
		require.NoError(t, writer.Write(t.Context(), func(_ context.Context, tx *store.Tx) error {
			tx.TenantPut(&store.Tenant{Name: name})
			return nil
		}))
		require.NoError(t, reader.Sync(t.Context()))
		require.NotNil(t, reader.Tenant(name))
	}
}
