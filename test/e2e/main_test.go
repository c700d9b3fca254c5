// Package e2e_test drives the built server from outside, as its users do.
package e2e_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

// stopShared stops what several tests have shared, if they started anything.
var stopShared = func() error { return nil }

func TestMain(m *testing.M) {
	code := proctest.Main(m, pgtest.Main)
	if err := stopShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = max(code, 1)
	}
	os.Exit(code)
}
