package pulsubtest

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
)

// asRestored begins a restore as pg_restore would have it: triggers and foreign keys do not act on the rows, and the
// table by which pulsub notices a restore has a new object id.
const asRestored = `
	SET session_replication_role = replica;
	ALTER TABLE installation RENAME TO replaced;
	CREATE TABLE installation (LIKE replaced INCLUDING ALL);
	DROP TABLE replaced;`

// Backup gives statements that put back the rows and sequences of pulsub's schema, and not those of the Pub/Sub beside it.
// Unlike pg_dump, it needs no program that a fetched Postgres lacks.
func (s *Server) Backup() []byte {
	s.t.Helper()
	ctx := s.t.Context()
	conn, err := pgx.Connect(ctx, s.DatabaseURL)
	require.NoError(s.t, err)
	defer func() { _ = conn.Close(ctx) }()
	texts := func(query string) []string {
		rows, _ := conn.Query(ctx, query, pgx.QueryExecModeSimpleProtocol) // CollectRows reports the error.
		found, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(s.t, err)
		return found
	}
	// One query sees all tables at one moment.
	queries := []string{`
		SELECT format('SELECT setval(%L, %s, %L)', sequencename, coalesce(last_value, start_value), last_value IS NOT NULL)
		FROM pg_sequences WHERE schemaname = 'pulsub'`}
	for _, table := range texts(`SELECT 'pulsub.' || tablename FROM pg_tables WHERE schemaname = 'pulsub'`) {
		queries = append(queries, fmt.Sprintf(`
			SELECT format('DELETE FROM %[1]s; INSERT INTO %[1]s OVERRIDING SYSTEM VALUE SELECT * FROM unnest(%%L::%[1]s[])', array_agg(whole))
			FROM %[1]s AS whole`, table))
	}
	return []byte(strings.Join(texts(strings.Join(queries, " UNION ALL ")), ";\n"))
}

// Restore stops the server, puts a backup in place of its schema's contents, runs any statements, and starts it again.
func (s *Server) Restore(backup []byte, statements ...string) {
	s.t.Helper()
	s.Shutdown()
	s.SQL(asRestored + string(backup))
	for _, statement := range statements {
		s.SQL(statement)
	}
	s.start()
}

// SQL runs statements in pulsub's schema, for a state that no route makes.
func (s *Server) SQL(statements string) {
	s.t.Helper()
	pgtest.Exec(s.t, s.DatabaseURL, "SET search_path = pulsub; "+statements)
}
