package storage

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/jackc/pgx/v5"
	"github.com/pulsub/pulsub/store"
)

const schema = "pulsub_local"

// migrations are numbered from 1 without gaps.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrateUp brings the schema up to date. conn holds the service's lock.
func migrateUp(ctx context.Context, conn *pgx.Conn) error {
	ups, err := fs.Glob(migrations, "migrations/*.up.sql")
	if err != nil {
		return err
	}
	version, dirty, err := schemaVersion(ctx, conn)
	switch {
	case err != nil:
		return err
	case version > len(ups):
		return fmt.Errorf("it is at version %d, newer than the %d that this binary knows: upgrade pulsub", version, len(ups))
	case version == len(ups) && !dirty:
		return nil
	}
	if _, err := conn.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+schema); err != nil {
		return err
	}
	return store.WithMigrator(conn.Config(), schema, migrations, "migrations", func(m *migrate.Migrate, _ source.Driver) error {
		if dirty {
			// A process was killed while it migrated. Step back, to run that migration again.
			if version--; version < 1 {
				version = database.NilVersion
			}
			if err := m.Force(version); err != nil {
				return err
			}
		}
		return m.Up()
	})
}

func schemaVersion(ctx context.Context, conn *pgx.Conn) (version int, dirty bool, err error) {
	const table = schema + ".schema_migrations"
	var exists bool
	if err := conn.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", table).Scan(&exists); err != nil || !exists {
		return 0, false, err
	}
	err = conn.QueryRow(ctx, "SELECT version, dirty FROM "+table).Scan(&version, &dirty)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, false, nil
	}
	return version, dirty, err
}
