// Package e2e_test drives the built server from outside, as its users do.
package e2e_test

import (
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/pgtest"
	"github.com/pulsub/pulsub/internal/proctest"
)

func TestMain(m *testing.M) { os.Exit(proctest.Main(m, pgtest.Main)) }
