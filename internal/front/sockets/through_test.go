package sockets_test

import (
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestTheDataPathIsTheSameThroughAnotherReplica(t *testing.T) {
	pulsubtest.ThroughAnotherReplica(t,
		TestANackedMessageNeitherHoldsUpNorRepeatsItsNeighbours,
		TestTheStandbyTakesOverWhatTheActiveConsumerLeft,
		TestANonDurableSubscriptionGoesWithItsLastConsumer,
		TestAMessageStaysUntilItsDeadLetterIsDurable,
		TestABadCommandClosesTheSocketWithTheReason,
		TestEverySocketFollowsAGrow,
		TestAForcedDeleteClosesSocketsWithTheReason,
		TestPipelinedResultsComeInOrderWithRefusalsInTheirPlaces,
		TestAFailedPublishIsToldAndLaterOnesWork,
		TestNoMessageOvertakesAFailedOne,
		TestAMessageIDIsAPlaceInItsOwnPartitionOnly,
		TestAPatternFollowsTopicsAsTheyComeAndGo,
		TestAListOfTopicsEndsWithAnyOfThem,
		TestARefusedListLeavesNoConsumerBehind,
		TestAPolicysRefusalOfOneOfSeveralTopicsIsFinal,
		TestATerminatedTopicEndsOnceItHasBeenDelivered,
	)
}
