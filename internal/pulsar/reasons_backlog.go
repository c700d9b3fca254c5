package pulsar

// Pulsar's refusals of the commands that measure a backlog.
var (
	ErrBacklogSizeOnParent = Refuse(NotAllowed, "calculate backlog size is not allowed for partitioned-topic")
	ErrAnalyzeOnParent     = Refuse(NotAllowed, "Analyze backlog on a partitioned topic is not allowed, please try do it on specific topic partition")
)
