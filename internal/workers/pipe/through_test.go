package pipe_test

import (
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestTheDataPathIsTheSameThroughAnotherReplica(t *testing.T) {
	pulsubtest.ThroughAnotherReplica(t,
		TestForwardingLosesNothingToTheTargetsDeduplication,
		TestMessageAboveTheTopicsLimitFailsAlone,
		TestOnlyTheMessageAboveTheTargetsLimitIsADeadLetter,
		TestRetriesSendOnlyWhatFailedOnPulsar,
		TestAFinalFailureOfAMessageIsNotRetried,
		TestADelayedMessageKeepsItsDeliveryTime,
	)
}
