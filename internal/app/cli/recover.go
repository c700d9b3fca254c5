package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// recoveryAttempts covers a topic that changes hands, or a replica that restarts.
	recoveryAttempts = 5
	// acceptedAtOnce keeps a request well within the limit of a body.
	acceptedAtOnce = 200
)

// Recovery is the request of pulsub recover.
type Recovery struct {
	Topic, Namespace, Since string
	DryRun, AcceptLosses    bool
}

// recoveryRun is a Recovery under way. Its lock guards the output and the totals.
type recoveryRun struct {
	server  *client.Client
	request recovery.Request

	mu       sync.Mutex
	output   io.Writer
	messages int64
	errs     []error
}

// Run takes back what the catalog lacks, recovers each topic, and goes on after one that fails. It then says how Google's
// resources differ from the database, and fails as the health check does: if anything is missing at Google, or is lost
// and has not been accepted.
func (r Recovery) Run(ctx context.Context, server *client.Client, output io.Writer) error {
	since, err := parseSince(r.Since)
	if err == nil && r.DryRun && r.AcceptLosses {
		err = errors.New("--accept-losses changes something, so it does not go with --dry-run")
	}
	if err != nil {
		return Usage(err)
	}
	survey, err := r.survey(ctx, server, !r.DryRun)
	if err != nil {
		return err
	}
	run := &recoveryRun{server: server, output: output, request: recovery.Request{Since: since, DryRun: r.DryRun}}
	switch resumed := survey.ResumedAt.Format(time.RFC3339); {
	case !since.IsZero():
		run.say("Looking for what was published since %s.", since.UTC().Format(time.RFC3339))
	case survey.Restored:
		run.say("The database was found restored at %s.", resumed)
	default:
		run.say("No restore was noticed. Looking at the break in service that ended at %s; for an earlier one, give --since.", resumed)
	}
	if err := parallel.All(recovery.MaxScans, survey.Topics, func(topic string) error { run.recover(ctx, topic); return ctx.Err() }); err != nil {
		return err
	}
	verb, wasMissing := "Would recover", survey.Missing
	if !r.DryRun {
		verb = "Recovered"
		// The server may have been recovering by itself, and reading the messages may have shown losses.
		if survey, err = r.survey(ctx, server, false); err != nil {
			return errors.Join(append(run.errs, err)...)
		}
	}
	run.describe(survey)
	run.say("%s %d messages. Topics: %d, failed: %d.", verb, run.messages, len(survey.Topics), len(run.errs))
	run.sum(survey)
	return errors.Join(append(run.errs, run.settle(ctx, survey.Losses, r.AcceptLosses), checkMissing(wasMissing, survey.Missing))...)
}

// checkMissing counts what two surveys both miss: one alone may have caught a topic that was being created.
func checkMissing(first, second []recovery.Missing) error {
	wasMissing, count := map[recovery.Missing]bool{}, 0
	for _, missing := range first {
		wasMissing[missing] = true
	}
	for _, missing := range second {
		if wasMissing[missing] {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%d that the database has are missing at Google, which keeps health at 503: delete again what was deleted since the backup, "+
		"or POST the topic's createMissedPartitions to keep it", count)
}

func (r Recovery) survey(ctx context.Context, server *client.Client, takeBack bool) (survey recovery.Survey, err error) {
	if r.Topic == "" {
		method, path := http.MethodGet, recovery.Path
		if takeBack {
			method, path = http.MethodPost, recovery.ResourcesPath
		}
		err = callPatiently(ctx, server, method, path+"?namespace="+url.QueryEscape(r.Namespace), nil, &survey)
		return survey, err
	}
	if r.Namespace != "" {
		return survey, Usage(errors.New("name a topic or a --namespace, not both"))
	}
	topic, err := pulsar.ParseTopic(r.Topic)
	if err != nil {
		return survey, Usage(err)
	}
	survey, err = Recovery{Namespace: topic.Namespace.String()}.survey(ctx, server, takeBack)
	survey.Topics = []string{topic.String()}
	return survey, err
}

func callPatiently(ctx context.Context, server *client.Client, method, path string, body, reply any) error {
	for attempt := 1; ; attempt++ {
		err := server.Call(ctx, method, path, body, reply)
		if !pulsar.IsRefusal(err, pulsar.Unavailable, pulsar.Internal) || attempt == recoveryAttempts {
			return err
		}
		_ = gax.Sleep(ctx, time.Second) // The loop looks at the context.
	}
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return time.Now().Add(-ago), nil
	}
	// The second and third are how Postgres and date --rfc-3339 print a time.
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05Z07:00"} {
		if since, err := time.Parse(layout, text); err == nil && since.Before(time.Now()) {
			return since, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since must be a past time with its zone, such as 2026-01-31T03:00:00Z, or how long ago, such as 36h; not %q", text)
}

func (r *recoveryRun) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.output, format+"\n", args...) // A closed output is no reason to stop recovering.
}

func (r *recoveryRun) recover(ctx context.Context, topic string) {
	result, err := r.await(ctx, topic)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", topic, err))
		return
	}
	if r.messages += result.Messages; result.Messages > 0 {
		r.say("%s: %d messages, %d bytes", topic, result.Messages, result.Bytes)
	}
	for _, index := range result.Gone {
		name, _ := pulsar.ParseTopic(result.Topic) // The server wrote it.
		r.say("%s: Google does not have its topic, so none of its messages could be recovered", name.Partition(index))
	}
	if result.Holes > 0 {
		r.say("%s: %d positions among them have no message at Google: it has expired, or its publish failed", topic, result.Holes)
	}
}

func (r *recoveryRun) await(ctx context.Context, topic string) (result recovery.Result, err error) {
	request := r.request
	request.Topic = topic
	for {
		err := callPatiently(ctx, r.server, http.MethodPost, recovery.Path, request, &result)
		if err != nil || result.Done {
			return result, err
		}
		r.mu.Lock()
		r.say("%s: reading, %d messages so far", topic, result.Read)
		r.mu.Unlock()
	}
}

func (r *recoveryRun) describe(survey recovery.Survey) {
	isLoss := map[string]bool{}
	for _, loss := range survey.Losses {
		isLoss[loss.Subject] = true
	}
	others := slices.DeleteFunc(survey.Unknown, func(unknown backend.Listed) bool { return isLoss[unknown.Path] })
	if len(others) > 0 {
		r.say("Google has these, and the database does not:")
	}
	for _, unknown := range others {
		r.say("  %s", unknown.Path)
	}
	if len(survey.Missing) > 0 {
		r.say("The database has these, and Google does not. Delete them again, or POST the topic's createMissedPartitions:")
	}
	for _, missing := range survey.Missing {
		switch {
		case missing.Ingest:
			r.say("  %s, its ingest", missing.Topic)
		case missing.Subscription == "":
			r.say("  %s", missing.Topic)
		default:
			r.say("  %s, subscription %q", missing.Topic, missing.Subscription)
		}
	}
}

func (r *recoveryRun) sum(survey recovery.Survey) {
	if to := survey.ToTakeBack; to.Partitions+to.Subscriptions > 0 {
		r.say("Still to be taken back, with messages that are not counted yet: topics: %d, partitions: %d, subscriptions in partitions: %d.",
			to.Topics, to.Partitions, to.Subscriptions)
	}
	back := survey.Recovered
	if back.Partitions+back.Subscriptions+back.Messages > 0 {
		r.say("Back since the last restore, with what the server recovered by itself: messages: %d, topics: %d, partitions: %d, subscriptions in partitions: %d.",
			back.Messages, back.Topics, back.Partitions, back.Subscriptions)
	}
	if len(back.Namespaces) > 0 {
		r.say("These namespaces were made again, with their tenants if need be, and without policies or grants: %s", strings.Join(back.Namespaces, ", "))
	}
	if len(back.TopicNames) > 0 {
		r.say("These topics came back without their own policies, such as deduplication, and without their grants and properties. Set those again:")
	}
	for _, topic := range slices.Sorted(slices.Values(back.TopicNames)) {
		r.say("  %s", topic)
	}
	if len(back.Spared) > 0 {
		r.say("Of those, these were given values that keep their namespace's TTL, eviction, retention " +
			"or deletion of inactive topics from dropping messages. Remove those values, or set the right ones:")
	}
	for _, topic := range back.Spared {
		r.say("  %s", topic)
	}
	if survey.PolicyPause != "" {
		r.say("%s", survey.PolicyPause)
	}
}

// settle lists the losses, and accepts exactly those or fails.
func (r *recoveryRun) settle(ctx context.Context, losses []store.Loss, accept bool) error {
	if len(losses) == 0 {
		return nil
	}
	r.say("Not taken back: %d. pulsub leaves whatever Google has of them alone:", len(losses))
	var subjects []string
	for _, loss := range losses {
		r.say("  %s: %s", loss.Subject, loss.Reason)
		subjects = append(subjects, loss.Subject)
	}
	if !accept {
		return fmt.Errorf("%d could not be taken back: deal with them and run this again, or give them up with --accept-losses", len(losses))
	}
	for some := range slices.Chunk(subjects, acceptedAtOnce) {
		if err := callPatiently(ctx, r.server, http.MethodPost, recovery.AcceptedPath, some, nil); err != nil {
			return err
		}
	}
	r.say("Accepted as lost: %d.", len(losses))
	return nil
}
