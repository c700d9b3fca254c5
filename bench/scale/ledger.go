package main

import (
	"context"
	"strconv"

	"github.com/pulsub/pulsub/internal/base/parallel"
)

const (
	ledgerPartitions = 16
	// ledgerMessages fills several rows of each partition, since a commit's cost depends on how full its row is.
	ledgerMessages = 2400
	consumeBatch   = 100
)

// reportLedger counts what messages cost in Postgres. A partition has one request at a time, so each is a commit of its
// own for that partition, of a known size.
func reportLedger(ctx context.Context, l *lab) error {
	progress("counting the ledger's writes")
	google, err := l.startLocal(ctx, "", "--local-unthrottled")
	if err != nil {
		return err
	}
	s, err := l.startServer(ctx, google)
	if err != nil {
		return err
	}
	costs := table{{"Messages in a publish", "Ledger rows per million messages", "Stored bytes a message", "WAL bytes a message", "WAL bytes a message consumed"}}
	for _, batch := range []int{10, 50, 200} {
		row, err := s.ledgerCosts(ctx, batch)
		if err != nil {
			return err
		}
		costs.add(row...)
	}
	costs.print()
	return s.stop()
}

func (s *server) ledgerCosts(ctx context.Context, batch int) ([]string, error) {
	topic := namespace + "/by" + strconv.Itoa(batch)
	if err := s.create(ctx, topic, ledgerPartitions); err != nil {
		return nil, err
	}
	// walOf gives the bytes for each message of something that is done to every partition.
	walOf := func(act func(ctx context.Context, partition string) error) (float64, error) {
		before, err := s.database.work(ctx)
		if err != nil {
			return 0, err
		}
		err = parallel.CancelOnError(ctx, callers, numbered(topic+"-partition-", ledgerPartitions), act)
		if err != nil {
			return 0, err
		}
		after, err := s.database.work(ctx)
		return (after.wal - before.wal) / (ledgerPartitions * ledgerMessages), err
	}
	published, err := walOf(func(ctx context.Context, partition string) (err error) {
		for sent := 0; sent < ledgerMessages && err == nil; sent += batch {
			err = s.publish(ctx, partition, batch)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	consumed, err := walOf(func(ctx context.Context, partition string) error {
		return s.consume(ctx, partition, ledgerMessages, consumeBatch)
	})
	if err != nil {
		return nil, err
	}
	// Only the rows that are full, and of the newest topic.
	var rows, bytes, messages float64
	err = s.database.scan(ctx, `
		SELECT count(*), sum(pg_column_size(s.*)), sum(end_offset - first_offset)
		FROM pulsub.segments s JOIN pulsub.partitions p ON p.id = partition_id
		WHERE topic_id = (SELECT max(id) FROM pulsub.topics) AND end_offset < `+strconv.Itoa(ledgerMessages), &rows, &bytes, &messages)
	return []string{
		strconv.Itoa(batch), figure("%.0f", 1e6*rows/messages), figure("%.1f", bytes/messages), figure("%.1f", published), figure("%.1f", consumed),
	}, err
}
