package pulsar

// ReadDirectly refuses what only a managed subscription can do.
func ReadDirectly(subscription string) error {
	return Refuse(Precondition, "Subscription %s is direct: Google's own clients read it, so pulsub does not know which messages it has "+
		"acknowledged, and cannot receive, peek, skip or expire. Reset it or clear its backlog, or use a managed subscription", subscription)
}
