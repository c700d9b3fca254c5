package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/local/google"
	"github.com/pulsub/pulsub/internal/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestEveryRowRuns(t *testing.T) {
	url := pgtest.URL(t)
	service, err := google.Start(t.Context(), google.Config{DatabaseURL: url, Unthrottled: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, service.Stop(context.Background())) })

	var table strings.Builder
	require.NoError(t, run(t.Context(), options{messages: 150, rounds: 1, backlog: 10, paced: 5}, url, service.Addr(), &table))
	assert.Equal(t, 14, strings.Count(table.String(), "\nworker"), table.String())
}
