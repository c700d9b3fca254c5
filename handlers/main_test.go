package handlers_test

import (
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
)

func TestMain(m *testing.M) {
	pgtest.Parallel = 10 // These keep the cores busy, so that more at once would only add servers that poll.
	os.Exit(pgtest.Main(m))
}
