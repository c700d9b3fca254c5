package pulsubtest

import (
	"bytes"
	"os/exec"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Backup dumps pulsub's schema, and not that of the Pub/Sub beside it.
func (s *Server) Backup() []byte {
	s.t.Helper()
	dump, err := exec.CommandContext(s.t.Context(), "pg_dump", "--schema=pulsub", s.DatabaseURL).Output() //nolint:gosec // The test's own database.
	require.NoError(s.t, err)
	return dump
}

// Restore stops the server, puts a backup in place of its schema, runs any statements, and starts it again.
func (s *Server) Restore(backup []byte, statements ...string) {
	s.t.Helper()
	s.Shutdown()
	s.SQL("DROP SCHEMA pulsub CASCADE")
	psql := exec.CommandContext(s.t.Context(), "psql", "-X", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", s.DatabaseURL) //nolint:gosec // The test's own database.
	psql.Stdin = bytes.NewReader(backup)
	output, err := psql.CombinedOutput()
	require.NoError(s.t, err, "%s", output)
	for _, statement := range statements {
		s.SQL(statement)
	}
	s.start()
}

// SQL runs statements in pulsub's schema, for a state that no route makes.
func (s *Server) SQL(statements string) {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.DatabaseURL)
	require.NoError(s.t, err)
	defer func() { _ = conn.Close(s.t.Context()) }()
	_, err = conn.Exec(s.t.Context(), "SET search_path = pulsub; "+statements)
	require.NoError(s.t, err)
}
