package topics_test

import (
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
