package summary

import (
	"github.com/pulsub/pulsub/internal/backend/usage"
)

// resourceLimit is Google's fixed limit on a project's Pub/Sub topics, and on its subscriptions.
const resourceLimit = 10_000

// Budgets are the resources of all topics, and the calls of all replicas.
func (s *Survey) Budgets() []usage.Budget {
	parts := s.Resources()
	for _, replica := range s.Replicas {
		if replica.Report != nil {
			parts = append(parts, replica.Report.Calls...)
		}
	}
	return usage.Sum(parts)
}

// Resources counts the Pub/Sub topics and subscriptions behind the topics, by project.
func (s *Survey) Resources() []usage.Budget {
	topics, subscriptions := map[string]int{}, map[string]int{}
	for _, t := range s.Topics {
		if !t.Meta.Placement.IsLite() {
			ingests := len(t.Meta.Backing.Ingest.Resources()) / 2
			topics[t.Meta.Placement.Project] += len(t.Meta.Partitions) + ingests
			subscriptions[t.Meta.Placement.Project] += t.Resources + len(t.Meta.Backing.Ingests())
		}
	}
	var budgets []usage.Budget
	for project := range topics {
		budgets = append(budgets,
			usage.Budget{Project: project, Name: "topics", Used: topics[project], Limit: resourceLimit},
			usage.Budget{Project: project, Name: "subscriptions", Used: subscriptions[project], Limit: resourceLimit})
	}
	return budgets
}
