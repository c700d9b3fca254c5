package summary

import (
	"github.com/pulsub/pulsub/internal/backend/usage"
)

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
	topics, subscriptions, limits := map[string]int{}, map[string]int{}, map[string]int{}
	for _, t := range s.Topics {
		if limit := t.Meta.Placement.Traits().MaxResources; limit > 0 {
			limits[t.Meta.Placement.Project] = limit
			ingests := len(t.Meta.Backing.Ingest.Resources()) / 2
			topics[t.Meta.Placement.Project] += len(t.Meta.Partitions) + ingests
			subscriptions[t.Meta.Placement.Project] += t.Resources + len(t.Meta.Backing.Ingests())
		}
	}
	var budgets []usage.Budget
	for project, limit := range limits {
		budgets = append(budgets,
			usage.Budget{Project: project, Name: "topics", Used: topics[project], Limit: limit},
			usage.Budget{Project: project, Name: "subscriptions", Used: subscriptions[project], Limit: limit})
	}
	return budgets
}
