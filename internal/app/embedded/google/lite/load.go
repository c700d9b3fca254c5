package lite

import (
	"fmt"
	"path"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/protobuf/proto"
)

// loader rebuilds a broker's memory from Postgres.
type loader struct {
	*broker
	topicsByID        map[int64]*topic
	subscriptionsByID map[int64]*subscription
	partitionsByID    map[int64]*partition
}

func (b *broker) load() error {
	l := loader{b, map[int64]*topic{}, map[int64]*subscription{}, map[int64]*partition{}}
	for _, step := range []func() error{l.loadResources, l.loadPartitions, l.loadPublishers, l.loadCursors} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// topic is a deleted topic until its row has been read.
func (l loader) topic(id int64) *topic {
	if l.topicsByID[id] == nil {
		l.topicsByID[id] = newTopic(id)
	}
	return l.topicsByID[id]
}

func (l loader) loadResources() error {
	// By name descending, a subscription comes before its operations.
	const query = `SELECT name, id, owner_id, config FROM pulsub_local.lite_resources ORDER BY name DESC`
	var (
		name        string
		id, ownerID int64
		encoded     []byte
	)
	return l.db.Query(query, nil, []any{&name, &id, &ownerID, &encoded}, func() (err error) {
		switch path.Base(path.Dir(name)) {
		case reservationsCollection:
			config := &pb.Reservation{}
			err = proto.Unmarshal(encoded, config)
			l.reservations.put(name, config)
		case topicsCollection:
			config := &pb.Topic{}
			err = proto.Unmarshal(encoded, config)
			l.topic(id).config.Store(config)
			l.topics.put(name, l.topic(id))
		case subscriptionsCollection:
			config := &pb.Subscription{}
			err = proto.Unmarshal(encoded, config)
			l.subscriptionsByID[id] = newSubscription(id, l.topic(ownerID), config)
			l.subscriptions.put(name, l.subscriptionsByID[id])
		case operationsCollection:
			operation := &longrunningpb.Operation{}
			err = proto.Unmarshal(encoded, operation)
			l.operations.put(name, operation)
			if sub := l.subscriptionsByID[ownerID]; sub != nil && !operation.Done {
				sub.seek = operation
			}
		}
		if err != nil {
			return fmt.Errorf("decode %s: %w", name, err)
		}
		return nil
	})
}

// loadPartitions looks up only the two ends of each log, in its index.
func (l loader) loadPartitions() error {
	const query = `
		SELECT p.id, p.topic_id, p.number, p.trimmed, p.trimmed_bytes,
			greatest(p.trimmed, newest.end_offset), greatest(p.trimmed_bytes, newest.end_byte),
			coalesce(oldest.published_at, 0), coalesce(newest.published_at, 0)
		FROM pulsub_local.lite_partitions p
		LEFT JOIN LATERAL (SELECT published_at FROM pulsub_local.lite_batches
			WHERE partition_id = p.id AND end_offset > p.trimmed ORDER BY end_offset LIMIT 1) oldest ON true
		LEFT JOIN LATERAL (SELECT end_offset, end_byte, published_at FROM pulsub_local.lite_batches
			WHERE partition_id = p.id ORDER BY end_offset DESC LIMIT 1) newest ON true`
	var (
		id, topicID, number, newest int64
		e                           extent
	)
	dest := []any{&id, &topicID, &number, &e.start.offset, &e.start.bytes, &e.head.offset, &e.head.bytes, &e.oldest, &newest}
	return l.db.Query(query, nil, dest, func() error {
		p := l.topic(topicID).partition(number)
		p.id, p.hasRow, p.committed, p.next, p.newest = id, true, e, e.head, newest
		l.partitionsByID[id] = p
		l.logs.Store(id, p)
		return nil
	})
}

func (l loader) loadPublishers() error {
	const query = `SELECT partition_id, client_id, next_sequence, active_at FROM pulsub_local.lite_publishers`
	var (
		id     int64
		client []byte
		seen   publisher
	)
	return l.db.Query(query, nil, []any{&id, &client, &seen.nextSequence, &seen.activeAt}, func() error {
		if p := l.partitionsByID[id]; p != nil {
			p.publishers[string(client)] = seen
		}
		return nil
	})
}

func (l loader) loadCursors() error {
	const query = `SELECT subscription_id, partition, coalesce(committed, -1), coalesce(seek_to, -1) FROM pulsub_local.lite_cursors`
	var id, number, committed, seekTo int64
	return l.db.Query(query, nil, []any{&id, &number, &committed, &seekTo}, func() error {
		sub := l.subscriptionsByID[id]
		if sub != nil && committed >= 0 {
			sub.cursors[number] = committed
		}
		if sub != nil && seekTo >= 0 {
			sub.seekTo[number] = seekTo
		}
		return nil
	})
}
