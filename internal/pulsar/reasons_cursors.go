package pulsar

// Pulsar's reasons for commands on cursors and messages.
var (
	ErrSkipOnParent     = Refuse(NotAllowed, "Skip messages on a partitioned topic is not allowed")
	ErrExpireAtOnParent = Refuse(NotAllowed, "Expire message at position is not supported for partitioned-topic")
	ErrResetAtOnParent  = Refuse(NotAllowed, "Reset-cursor at position is not allowed for partitioned-topic")
	ErrPeekOnParent     = Refuse(NotAllowed, "Peek messages on a partitioned topic is not allowed")
	ErrExamineOnParent  = Refuse(NotAllowed, "Examine messages on a partitioned topic is not allowed, please try examine message on specific topic partition")
	ErrGetOnParent      = Refuse(NotAllowed, "GetMessageById is not allowed on partitioned-topic")
	ErrIDByTimeOnParent = Refuse(NotAllowed, "Get message ID by timestamp on a partitioned topic is not allowed, please try do it on specific topic partition")
	ErrTerminateParent  = Refuse(NotAllowed, "Termination of a partitioned topic is not allowed")

	ErrTerminatePlainAsPartitioned = Refuse(NotAllowed,
		"Termination of a non-partitioned topic is not allowed using partitioned-terminate, please use terminate commands")
	ErrExpireOtherPartition = Refuse(Precondition,
		"Invalid parameter for expire message by position, partition index of passed in message position doesn't match partition index for the topic")

	ErrTerminated        = Refuse(Precondition, "Topic was already terminated")
	ErrMessageNotFound   = Refuse(NotFound, "Message not found")
	ErrMessageIDNotFound = Refuse(NotFound, "Message id not found")
	ErrNothingToExamine  = Refuse(Precondition, "Could not examine messages due to the total message is zero")
)

// ExpiryNotIssued answers an expiry by "timestamp" or "position" that finds no backlog.
func ExpiryNotIssued(by string, topic Topic, subscription string) error {
	return Refuse(Conflict, "Expire message by %s not issued on topic %s for subscription %s because it has no backlog", by, topic, subscription)
}

// Pulsar's refusals of the commands that measure a backlog.
var (
	ErrBacklogSizeOnParent = Refuse(NotAllowed, "calculate backlog size is not allowed for partitioned-topic")
	ErrAnalyzeOnParent     = Refuse(NotAllowed, "Analyze backlog on a partitioned topic is not allowed, please try do it on specific topic partition")
)

// ReadDirectly refuses what only a managed subscription can do.
func ReadDirectly(subscription string) error {
	return Refuse(Precondition, "Subscription %s is direct: Google's own clients read it, so pulsub does not know which messages it has "+
		"acknowledged, and cannot receive, peek, skip or expire. Reset it or clear its backlog, or use a managed subscription", subscription)
}
