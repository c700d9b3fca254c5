// Package admin changes which topics exist, and where. Each change is made at Google and in Postgres, whole or not at all.
//
//   - topics creates, grows, repairs and deletes topics and subscriptions.
//   - namespaces runs a command on every topic of a namespace, whichever replicas own them.
//   - move takes a topic from Pub/Sub Lite to Pub/Sub.
//   - recovery takes back from Google what a restored database lacks.
//
// It may import broker and all below it.
package admin
