//go:build browser && java

package console_test

import "testing"

func TestBrowserShowsPulsarAdminAndPulsubCommandsThatWork(t *testing.T) {
	t.Parallel()
	p, root := signedIn(t)
	actOnTopics(p, root, byCommand("pulsar-admin", "pulsub"))
	actOnWorkersAndMoves(p, root, byCommand("pulsub"))
}
