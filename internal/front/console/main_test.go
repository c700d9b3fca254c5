//go:build browser

package console_test

import (
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

func TestMain(m *testing.M) { os.Exit(proctest.Main(m, pgtest.Main)) }
