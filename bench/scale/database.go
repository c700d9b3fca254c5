package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// database is a Postgres that serves one pulsub, and counts its statements.
type database struct{ url string }

// ours marks the statements that are left out of the counts.
const ours = "/* bench/scale */ "

func (l *lab) startDatabase(ctx context.Context) (database, error) {
	first, err := l.startLocal(ctx, "")
	if err != nil {
		return database{}, err
	}
	if err := (database{first.databaseURL}).exec(ctx, `ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements`); err != nil {
		return database{}, err
	}
	if err := first.stop(); err != nil {
		return database{}, err
	}
	second, err := l.startLocal(ctx, first.dataDir)
	if err != nil {
		return database{}, err
	}
	d := database{second.databaseURL}
	return d, d.exec(ctx, `CREATE EXTENSION pg_stat_statements`)
}

func (d database) use(ctx context.Context, act func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, d.url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return act(conn)
}

func (d database) exec(ctx context.Context, sql string) error {
	return d.use(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, ours+sql)
		return err
	})
}

func (d database) scan(ctx context.Context, sql string, into ...any) error {
	return d.use(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, ours+sql).Scan(into...) })
}

// work is what Postgres has done for pulsub so far. Its count of written rows can be ten seconds late.
type work struct {
	at                                      time.Time
	statements, rowsGiven, rowsWritten, wal float64
}

func (d database) work(ctx context.Context) (w work, err error) {
	err = d.scan(ctx, `
		SELECT sum(calls), sum(rows),
			(SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables WHERE schemaname = 'pulsub'),
			pg_current_wal_insert_lsn() - '0/0'
		FROM pg_stat_statements WHERE query NOT LIKE '%bench/scale%' AND query NOT LIKE '%pulsub_local%'`,
		&w.statements, &w.rowsGiven, &w.rowsWritten, &w.wal)
	w.at = time.Now()
	return w, err
}
