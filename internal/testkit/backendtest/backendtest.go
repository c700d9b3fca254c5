// Package backendtest runs the checks of package verify as tests.
package backendtest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/verify"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Installation is the installation in whose name the checks make their ids.
const Installation = verify.Installation

// Options describe the service under test.
type Options = verify.Options

// Run makes every check on b, in parallel subtests. Close b in a cleanup of t, not before.
func Run(t *testing.T, b backend.Backend, options Options) {
	for _, check := range verify.Checks(b) {
		t.Run(check.Name, func(t *testing.T) {
			t.Parallel()
			result := check.Run(t.Context(), b, options)
			assert.NoError(t, result.Err)
			assert.Empty(t, result.Left)
		})
	}
}

// NewTopicID gives an id that nothing has used.
func NewTopicID() string { return verify.NewTopicID() }

// NewSubscriptionID gives an id that nothing has used.
func NewSubscriptionID() string { return verify.NewSubscriptionID() }

// Entries gives the entries of ledger 1 from first up to, and not including, end.
func Entries(first, end int64) []pulsar.Entry { return verify.Entries(first, end) }
