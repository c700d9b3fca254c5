// Package observe tells operators how a server and its topics are doing. It changes nothing about them.
//
//   - summary gathers every topic's present figures and warnings, and history keeps them over time.
//   - metrics renders them for Prometheus.
//   - health answers the probes.
//
// It may import workers and all below it.
package observe
