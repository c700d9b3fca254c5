package summary

import (
	"context"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Counts count a plain topic as one partition.
type Counts struct {
	Topics     int `json:"topics"`
	Partitions int `json:"partitions"`
}

func (c *Counts) add(more Counts) {
	c.Topics += more.Topics
	c.Partitions += more.Partitions
}

// Tenant is a branch of the tree.
type Tenant struct {
	Name string `json:"name"`
	Counts
	Namespaces []Namespace `json:"namespaces"`
}

// Namespace is a leaf of the tree.
type Namespace struct {
	Name string `json:"name"`
	// Version is 1 if the name carries a cluster, else 2.
	Version int `json:"version"`
	Counts
}

// Tree lists by name the tenants and namespaces that a caller may see, or that hold something which it may see.
func (s *Service) Tree(ctx context.Context, viewer Viewer) ([]Tenant, error) {
	catalog := s.config.Catalog
	if err := catalog.Sync(ctx); err != nil {
		return nil, err
	}
	counts := map[pulsar.Namespace]Counts{}
	for _, topic := range catalog.Topics() {
		if viewer.seesTopic(topic.Name) {
			c := counts[topic.Name.Namespace]
			c.add(Counts{Topics: 1, Partitions: len(topic.Partitions)})
			counts[topic.Name.Namespace] = c
		}
	}
	leaves := map[string][]Namespace{}
	for _, text := range catalog.NamespaceNames(func(pulsar.Namespace) bool { return true }) {
		name := store.SplitNamespace(text)
		leaf := Namespace{Name: text, Version: 2, Counts: counts[name]}
		if name.IsV1() {
			leaf.Version = 1
		}
		if leaf.Topics > 0 || viewer.seesNamespace(name) {
			leaves[name.Tenant] = append(leaves[name.Tenant], leaf)
		}
	}
	tree := []Tenant{}
	for _, name := range catalog.TenantNames() {
		tenant := Tenant{Name: name, Namespaces: append([]Namespace{}, leaves[name]...)}
		for _, leaf := range tenant.Namespaces {
			tenant.add(leaf.Counts)
		}
		if len(tenant.Namespaces) > 0 || viewer.seesTenant(name) {
			tree = append(tree, tenant)
		}
	}
	return tree, nil
}
