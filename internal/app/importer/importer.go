// Package importer copies what a Pulsar cluster's admin API shows to pulsub, and tells whether the move can work.
//
// A run reads both sides, works out the steps that the target lacks, and only then takes them. So a dry run is
// the same run without its last part, and a second run finds nothing to do.
package importer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// ErrOptions marks a mistake in the Options that only the servers could show.
var ErrOptions = errors.New("check the flags")

// Options are a run's settings.
type Options struct {
	From, To string
	// Token goes to the source alone, and TargetToken to the target.
	Token, TargetToken string
	// Trust verifies both servers. nil is the system's way.
	Trust *tls.Config
	// Tenants and Namespaces choose what to copy. With neither, all is copied.
	Tenants, Namespaces []string
	// Cluster is the target's cluster for new namespaces. Empty means its default one.
	Cluster     string
	Concurrency int
	// DryRun changes nothing. Nor does a run that finds a blocker, unless IgnoreBlockers is set.
	DryRun, IgnoreBlockers bool
	// Progress is called after each item of a phase, one call at a time. It may be nil.
	Progress func(phase string, done, total int)
}

type run struct {
	Options
	source, target server
	writer         *client.Client
	// sourceConfig and targetConfig are the brokers' runtime settings.
	sourceConfig, targetConfig map[string]string
	targetClusters             []string
	outages                    atomic.Int64

	mu     sync.Mutex
	report Report
	found  map[check][]Item
}

// Run imports. Once it has begun to change the target, it gives a report even with an error.
func Run(ctx context.Context, options Options) (*Report, error) {
	r := &run{
		Options: options, writer: client.NewTrusting(options.To, options.Trust).WithToken(options.TargetToken),
		source: server{client.NewReader(options.From, options.Token, options.Trust)}, target: server{client.NewReader(options.To, options.TargetToken, options.Trust)},
		report: Report{Counts: newCounts()}, found: map[check][]Item{},
	}
	defer r.source.Close()
	defer r.target.Close()
	defer r.writer.Close()
	if r.Progress == nil {
		r.Progress = func(string, int, int) {}
	}

	if err := r.meetTarget(ctx); err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	found, err := r.surveySource(ctx)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	if err := r.surveyTarget(ctx, found); err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	r.assess(found)
	phases := r.plan(found)
	if r.sumUp(); !r.DryRun && (r.report.Blockers == 0 || r.IgnoreBlockers) {
		r.report.Applied = true
		err = r.apply(ctx, phases)
		r.sumUp()
	}
	return &r.report, err
}

// meetTarget makes sure that the target is pulsub, so that swapped flags cannot write to Pulsar.
func (r *run) meetTarget(ctx context.Context) error {
	var version []byte
	if err := r.target.get(ctx, "/admin/v2/brokers/version", &version); pulsar.IsRefusal(err, pulsar.Unauthorized, pulsar.Forbidden) {
		return fmt.Errorf("%w; give a superuser's token with --token-file", err)
	} else if err != nil {
		return err
	}
	if !strings.Contains(string(version), "-pulsub-") {
		return fmt.Errorf("%w: it is not pulsub, but has the version %.40q", ErrOptions, version)
	}
	if err := r.target.get(ctx, runtimeConfigPath, &r.targetConfig); err != nil {
		return err
	}
	if err := r.target.get(ctx, "/admin/v2/clusters", &r.targetClusters); err != nil {
		return err
	}
	r.Cluster = cmp.Or(r.Cluster, r.targetConfig["clusterName"])
	if r.report.Cluster = r.Cluster; !slices.Contains(r.targetClusters, r.Cluster) {
		return fmt.Errorf("%w: it has no cluster %q, only %s", ErrOptions, r.Cluster, strings.Join(r.targetClusters, ", "))
	}
	return nil
}
