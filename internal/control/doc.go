// Package control holds what all replicas agree on through Postgres. It handles no messages.
//
//   - catalog is the metadata in memory, and audit records in it the resources that Google has lost.
//   - directory changes clusters, tenants and namespaces, and clusters maps each cluster to its backend.
//   - auth checks tokens and rights.
//   - replica is this replica's membership and its view of the others, and peer the connections to them.
//
// It may import store, backend and all below them.
package control
