package store

import "slices"

// TopicOf gives the id of the backend's topic that a resource is, or reads.
func (t *Topic) TopicOf(resource Resource) string {
	switch resource.Partition {
	case IngestPartition:
		return t.Backing.Ingest.Topic
	case ReaderPartition:
		return t.Placement.Whole
	}
	at, _ := slices.BinarySearchFunc(t.Partitions, resource.Partition, func(p *Partition, index int) int { return p.Index - index })
	return t.Partitions[at].Resource
}

// Readers lists the subscriptions of one of the backend's topics. On Lite they include the private one.
func (t *Topic) Readers(topic Resource) []Resource {
	return slices.DeleteFunc(t.Resources(), func(r Resource) bool {
		return r.Subscription == "" || (r.Partition != topic.Partition && r.Partition != ReaderPartition)
	})
}
