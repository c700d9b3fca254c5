package store

// TopicSetSettings replaces a topic's properties and policies.
func (tx *Tx) TopicSetSettings(topic *Topic) {
	tx.touched.Topics = append(tx.touched.Topics, topic.ID)
	tx.batch.Queue(`UPDATE topics SET properties = $2, policies = $3 WHERE id = $1`, topic.ID, asJSON(topic.Properties), asJSON(topic.Policies))
}

// SubscriptionSetProperties replaces the properties of a subscription's part in one partition.
func (tx *Tx) SubscriptionSetProperties(topicID, id int64, properties map[string]string) {
	tx.holdOffOwner(topicID)
	tx.batch.Queue(`UPDATE subscriptions SET properties = $2 WHERE id = $1`, id, asJSON(properties))
}
