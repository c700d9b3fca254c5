package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"

	"github.com/pulsub/pulsub/internal/admin/move"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	movesPath = "/pulsub/v1/moves"
	// movesAtOnce hides the seconds for which the server watches a busy topic's rate.
	movesAtOnce = 8
)

// Move is pulsub move.
type Move struct {
	Server                    *client.Client
	Topic, Namespace, Cluster string
	DryRun, NoWait            bool
	Cancel, DeleteSource      bool
	Force                     bool
	Stdout                    io.Writer
	Stderr                    *os.File
}

// Run starts, previews, cancels or cleans up after the moves of a topic, or of a namespace's topics.
func (m *Move) Run(ctx context.Context) error {
	if err := m.check(); err != nil {
		return Usage(err)
	}
	switch {
	case m.Cancel:
		return m.endEach(ctx, "in progress", "cancelled", "", func(s *move.Status) bool { return s.EndedAt == nil })
	case m.DeleteSource:
		return m.endEach(ctx, "that has left something at Lite", "what pulsub made at Lite is deleted", "/source?force="+strconv.FormatBool(m.Force),
			func(s *move.Status) bool { return s.State == store.MoveDone && !s.SourceDeleted })
	}
	topics, err := m.topics(ctx)
	if err != nil {
		return err
	}
	return m.start(ctx, topics)
}

func (m *Move) check() error {
	cleansUp := m.Cancel || m.DeleteSource
	switch {
	case (m.Topic == "") == (m.Namespace == ""):
		return errors.New("name one topic, such as persistent://public/default/orders, or one namespace, such as public/default")
	case m.Cancel && m.DeleteSource, cleansUp && (m.DryRun || m.NoWait || m.Cluster != ""):
		return errors.New("--cancel and --delete-source each stand alone: leave out the other, --cluster, --dry-run and --no-wait")
	case m.Force && !m.DeleteSource:
		return errors.New("--force goes with --delete-source")
	case m.DryRun && m.NoWait:
		return errors.New("--dry-run starts nothing to wait for: leave out --no-wait")
	case !cleansUp && m.Cluster == "":
		return errors.New("--cluster must name the cluster on Pub/Sub to move to, such as standalone")
	}
	return nil
}

func (m *Move) topics(ctx context.Context) ([]string, error) {
	if m.Topic != "" {
		topic, err := pulsar.ParseTopic(m.Topic)
		return []string{topic.String()}, Usage(err)
	}
	namespace, err := pulsar.ParseNamespace(m.Namespace)
	if err != nil {
		return nil, Usage(err)
	}
	var names []string
	if err := m.Server.Call(ctx, http.MethodGet, client.AdminPath("persistent", namespace), nil, &names); err != nil {
		return nil, err
	}
	for i, name := range names {
		topic, err := pulsar.ParseTopic(name)
		if err != nil {
			return nil, err
		}
		parent, _ := topic.Split()
		names[i] = parent.String()
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// latest is nil if the topic has had no move.
func (m *Move) latest(ctx context.Context, topic string) (*move.Status, error) {
	var moves []*move.Status
	if err := m.Server.Call(ctx, http.MethodGet, movesPath+"?limit=1&topic="+url.QueryEscape(topic), nil, &moves); err != nil || len(moves) == 0 {
		return nil, err
	}
	return moves[0], nil
}

func movePath(status *move.Status) string { return movesPath + "/" + strconv.FormatInt(status.ID, 10) }

// allMoves lists the moves of the topic or the namespace, also those of topics that have been deleted since.
func (m *Move) allMoves(ctx context.Context) (all []*move.Status, err error) {
	query, isWanted := url.Values{}, func(pulsar.Topic) bool { return true }
	if m.Topic != "" {
		topic, err := pulsar.ParseTopic(m.Topic)
		if err != nil {
			return nil, Usage(err)
		}
		query.Set("topic", topic.String())
	} else {
		namespace, err := pulsar.ParseNamespace(m.Namespace)
		if err != nil {
			return nil, Usage(err)
		}
		isWanted = func(topic pulsar.Topic) bool { return topic.Namespace == namespace }
	}
	for {
		var page []*move.Status
		if err := m.Server.Call(ctx, http.MethodGet, movesPath+"?"+query.Encode(), nil, &page); err != nil || len(page) == 0 {
			return all, err
		}
		for _, status := range page {
			if topic, err := pulsar.ParseTopic(status.Topic); err == nil && isWanted(topic) {
				all = append(all, status)
			}
		}
		query.Set("below", strconv.FormatInt(page[len(page)-1].ID, 10))
	}
}

// endEach deletes something of each move to which that applies.
func (m *Move) endEach(ctx context.Context, sought, outcome, suffix string, applies func(*move.Status) bool) error {
	moves, err := m.allMoves(ctx)
	if err != nil {
		return err
	}
	if moves = slices.DeleteFunc(moves, func(s *move.Status) bool { return !applies(s) }); len(moves) == 0 {
		return pulsar.Refuse(pulsar.NotFound, "%s has no move %s", m.Topic+m.Namespace, sought)
	}
	var errs []error
	for _, status := range slices.Backward(moves) {
		if err := m.Server.Call(ctx, http.MethodDelete, movePath(status)+suffix, nil, nil); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", status.Topic, err))
			continue
		}
		fmt.Fprintf(m.Stdout, "%s: %s\n", status.Topic, outcome)
		if m.DeleteSource && status.Adopted {
			fmt.Fprintf(m.Stdout, "  the adopted Lite topic %s stays, and is billed until you delete it\n", status.LiteTopic)
		}
	}
	return errors.Join(errs...)
}

// candidate is a topic with its plan, or else with its move in progress, or else with why it has neither.
type candidate struct {
	topic  string
	plan   *move.Plan
	status *move.Status
	err    error
}

func (m *Move) request(topic string, dryRun bool) map[string]any {
	return map[string]any{"topic": topic, "cluster": m.Cluster, "dryRun": dryRun}
}

func (m *Move) examine(ctx context.Context, c *candidate) {
	status, err := m.latest(ctx, c.topic)
	switch {
	case err != nil:
		c.err = err
	case status == nil || status.EndedAt != nil:
		c.err = m.Server.Call(ctx, http.MethodPost, movesPath, m.request(c.topic, true), &c.plan)
	case status.Cluster != m.Cluster:
		c.err = fmt.Errorf("it is being moved to cluster %s: cancel that first", status.Cluster)
	default:
		c.status = status
	}
}

// start moves no topic unless all can move. Run again, it follows the moves that are in progress.
func (m *Move) start(ctx context.Context, topics []string) error {
	candidates := make([]*candidate, len(topics))
	for i, topic := range topics {
		candidates[i] = &candidate{topic: topic}
	}
	eachCandidate(candidates, func(c *candidate) { m.examine(ctx, c) })
	var refusals []error
	candidates = slices.DeleteFunc(candidates, func(c *candidate) bool {
		switch {
		case errors.Is(c.err, move.ErrNotOnLite):
			fmt.Fprintf(m.Stdout, "%s: on Pub/Sub already\n", c.topic)
		case c.err != nil:
			refusals = append(refusals, fmt.Errorf("%s: %w", c.topic, c.err))
		default:
			m.describe(c)
		}
		return c.err != nil
	})
	if len(refusals) > 0 {
		return fmt.Errorf("no move was started:\n%w", errors.Join(refusals...))
	}
	if len(topics) == 0 {
		fmt.Fprintf(m.Stdout, "%s has no topics\n", m.Namespace)
	}
	if m.DryRun {
		return nil
	}
	eachCandidate(candidates, func(c *candidate) {
		if c.status == nil {
			c.err = m.Server.Call(ctx, http.MethodPost, movesPath, m.request(c.topic, false), &c.status)
		}
	})
	return m.follow(ctx, candidates)
}

func eachCandidate(candidates []*candidate, call func(*candidate)) {
	_ = parallel.All(movesAtOnce, candidates, func(c *candidate) error { call(c); return nil }) // Each candidate has its own error.
}

func (m *Move) describe(c *candidate) {
	if c.plan == nil {
		fmt.Fprintf(m.Stdout, "%s: being moved already\n", c.topic)
		return
	}
	fmt.Fprintf(m.Stdout, "%s: %d messages, %.1f MB, from %s to %s, at least %d s\n",
		c.topic, c.plan.Messages, float64(c.plan.Bytes)/1e6, c.plan.From, c.plan.Cluster, c.plan.Seconds)
	for _, warning := range c.plan.Warnings {
		fmt.Fprintf(m.Stdout, "  warning: %s\n", warning)
	}
}
