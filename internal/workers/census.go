package workers

import (
	"context"
)

// Standing is a worker's name and status.
type Standing struct {
	Name
	Status
}

// Census reads every tenant's workers. The status of those on other replicas is at most a second old.
func (s *Supervisor) Census(ctx context.Context) ([]Standing, error) {
	rows, err := s.config.Store.WorkerStandings(ctx)
	all := make([]Standing, len(rows))
	for i, row := range rows {
		if live := s.liveRow(row.WorkerName); live != nil {
			row = live
		}
		all[i] = Standing{Name: row.WorkerName, Status: describe(row).Status}
	}
	return all, err
}
