//go:build bench

package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pgtest/migrated"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func runBriefly(t *testing.T, o options) string {
	t.Helper()
	t.Parallel()
	url := migrated.URL(t)
	service, err := google.Start(t.Context(), google.Config{DatabaseURL: url, Unthrottled: !o.capped})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, service.Stop(context.Background())) })

	var table strings.Builder
	require.NoError(t, run(t.Context(), o, url, service.Addr(), &table))
	return table.String()
}

func TestBenchEveryRowRuns(t *testing.T) {
	table := runBriefly(t, options{messages: 150, rounds: 1, backlog: 10, paced: 5})
	assert.Equal(t, 14, strings.Count(table, "\nworker"), table)
}

func TestBenchEveryLiteRowRuns(t *testing.T) {
	table := runBriefly(t, options{onLite: true, capped: true, rounds: 1, window: 30 * time.Millisecond})
	assert.Equal(t, 2, strings.Count(table, "\n| pulsub's"), table)
	assert.Equal(t, 3, strings.Count(table, " partition"), table)
}
