//go:build java || spark || faults

package e2e_test

import "github.com/pulsub/pulsub/internal/testkit/pgtest"

// Each of these tests runs a JVM, or several replicas under load.
func init() { pgtest.Parallel = 3 }
