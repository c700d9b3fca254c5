package store

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// WorkerName is a worker's tenant, and its name there.
type WorkerName struct{ Tenant, Name string }

func (n WorkerName) String() string { return n.Tenant + "/" + n.Name }

// Worker is a hosted worker. Its spec and report are JSON that package workers defines.
type Worker struct {
	WorkerName
	Spec json.RawMessage
	// Author is the role that put the spec, or "" if that was without authentication.
	Author string
	// Wanted is the desired state, and Failed tells that a fatal error overrides it.
	Wanted, Failed bool
	Report         json.RawMessage
	// Holder is the URL of the live replica, other than the asking one, that has the lease: "" if none does.
	Holder string
}

// Runs tells whether some replica should be running the worker.
func (w *Worker) Runs() bool { return w.Wanted && !w.Failed }

// WorkerLease is the right to run a worker and to write its row.
type WorkerLease struct{ WorkerID, Token int64 }

// WorkerReport is a running worker's report, with the lease that fences it.
type WorkerReport struct {
	Lease  WorkerLease
	Report json.RawMessage
}

const selectWorkers = `
	SELECT tenant, name, spec, author, wanted, failed, report,
		coalesce((SELECT url FROM replicas WHERE replicas.id = replica_id AND replica_id <> $1 AND replica_is_live(replica_id)), '')
	FROM workers `

func scanWorker(row pgx.CollectableRow) (*Worker, error) {
	w := &Worker{}
	return w, row.Scan(&w.Tenant, &w.Name, &w.Spec, &w.Author, &w.Wanted, &w.Failed, &w.Report, &w.Holder)
}

// WorkerGet reads a worker on behalf of a replica. It gives nil if there is none.
func (s *Store) WorkerGet(ctx context.Context, name WorkerName, replica int64) (*Worker, error) {
	return one(ctx, s, "read the worker", scanWorker, selectWorkers+`WHERE tenant = $2 AND name = $3`, replica, name.Tenant, name.Name)
}

// WorkerList reads a tenant's workers in order of name.
func (s *Store) WorkerList(ctx context.Context, tenant string, replica int64) ([]*Worker, error) {
	return list(ctx, s, "list the workers", scanWorker, selectWorkers+`WHERE tenant = $2 ORDER BY name`, replica, tenant)
}

// WorkerListAll reads every tenant's workers, in order of tenant and name.
func (s *Store) WorkerListAll(ctx context.Context, replica int64) ([]*Worker, error) {
	return list(ctx, s, "list the workers", scanWorker, selectWorkers+`ORDER BY tenant, name`, replica)
}

// WorkersAvailable lists the workers that should run, and that no other live replica has. The order is
// random, so that replicas share them.
func (s *Store) WorkersAvailable(ctx context.Context, replica int64) ([]WorkerName, error) {
	return list(ctx, s, "look for workers to run", pgx.RowToStructByPos[WorkerName], `
		SELECT tenant, name FROM workers
		WHERE wanted AND NOT failed AND (replica_id IS NULL OR replica_id = $1 OR NOT replica_is_live(replica_id))
		ORDER BY random()`, replica)
}

// WorkerAcquire takes a worker's lease and reads it. It gives nil if another live replica has the worker,
// or it has been deleted.
func (s *Store) WorkerAcquire(ctx context.Context, name WorkerName, replica int64) (*Worker, WorkerLease, error) {
	lease := WorkerLease{Token: newToken()}
	acquired, err := one(ctx, s, "acquire the worker", func(row pgx.CollectableRow) (*Worker, error) {
		w := &Worker{WorkerName: name}
		return w, row.Scan(&lease.WorkerID, &w.Spec, &w.Author, &w.Wanted, &w.Failed, &w.Report)
	}, `
		UPDATE workers SET replica_id = $3, token = $4
		WHERE tenant = $1 AND name = $2 AND (replica_id IS NULL OR replica_id = $3 OR NOT replica_is_live(replica_id))
		RETURNING id, spec, author, wanted, failed, report`, name.Tenant, name.Name, replica, lease.Token)
	return acquired, lease, err
}

// WorkerUpdate writes a worker and keeps it, under a new token: a report still on its way can then undo nothing.
func (s *Store) WorkerUpdate(ctx context.Context, lease WorkerLease, w *Worker) (WorkerLease, error) {
	next := WorkerLease{WorkerID: lease.WorkerID, Token: newToken()}
	return next, fenced(s.exec(ctx, "update the worker", `
		UPDATE workers SET spec = $3, wanted = $4, failed = $5, report = $6, token = $7, author = $8 WHERE id = $1 AND token = $2`,
		lease.WorkerID, lease.Token, w.Spec, w.Wanted, w.Failed, w.Report, next.Token, w.Author))
}

// WorkerRelease writes a worker's state and report, and lets any replica take it.
func (s *Store) WorkerRelease(ctx context.Context, lease WorkerLease, w *Worker) error {
	return fenced(s.exec(ctx, "release the worker", `
		UPDATE workers SET wanted = $3, failed = $4, report = $5, replica_id = NULL, token = NULL WHERE id = $1 AND token = $2`,
		lease.WorkerID, lease.Token, w.Wanted, w.Failed, w.Report))
}

// WorkerDelete removes a worker.
func (s *Store) WorkerDelete(ctx context.Context, lease WorkerLease) error {
	return fenced(s.exec(ctx, "delete the worker", `DELETE FROM workers WHERE id = $1 AND token = $2`, lease.WorkerID, lease.Token))
}

// WorkersReport writes the reports whose leases are still held, and returns those leases.
func (s *Store) WorkersReport(ctx context.Context, reports []WorkerReport) ([]WorkerLease, error) {
	return list(ctx, s, "store the workers' status", pgx.RowToStructByPos[WorkerLease], `
		UPDATE workers SET report = given.report::json
		FROM unnest($1::bigint[], $2::bigint[], $3::text[]) AS given (id, token, report)
		WHERE workers.id = given.id AND workers.token = given.token RETURNING workers.id, workers.token`,
		column(reports, func(r WorkerReport) int64 { return r.Lease.WorkerID }),
		column(reports, func(r WorkerReport) int64 { return r.Lease.Token }),
		column(reports, func(r WorkerReport) string { return string(r.Report) }))
}

func fenced(written int64, err error) error {
	if err == nil && written == 0 {
		return ErrFenced
	}
	return err
}

// WorkerCounts tells how many workers a tenant has, and how many all tenants have.
func (tx *Tx) WorkerCounts(ctx context.Context, tenant string) (own, all int, err error) {
	err = tx.tx.QueryRow(ctx, `SELECT count(*) FILTER (WHERE tenant = $1), count(*) FROM workers`, tenant).Scan(&own, &all)
	return own, all, wrap("count the workers", err)
}

// WorkerExists tells whether a name is taken.
func (tx *Tx) WorkerExists(ctx context.Context, name WorkerName) (exists bool, err error) {
	err = tx.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM workers WHERE tenant = $1 AND name = $2)`, name.Tenant, name.Name).Scan(&exists)
	return exists, wrap("look for the worker", err)
}

// WorkerInsert adds a worker that should run, unless the name is taken. The replica has its lease.
func (tx *Tx) WorkerInsert(name WorkerName, spec json.RawMessage, author string, replica int64) {
	tx.batch.Queue(`
		INSERT INTO workers (tenant, name, spec, wanted, replica_id, token, author) VALUES ($1, $2, $3, true, $4, $5, $6) ON CONFLICT DO NOTHING`,
		name.Tenant, name.Name, spec, replica, newToken(), author)
}
