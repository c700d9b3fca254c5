// Package pubsub implements backend.Backend on Google Cloud Pub/Sub.
//
// It uses the library's generated clients, not its Publisher and Subscriber: those batch, prefetch, extend
// leases and retry for minutes by themselves, and pulsub has to decide all of that.
package pubsub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	api "cloud.google.com/go/pubsub/v2/apiv1"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/translate"
)

type (
	topicClient        = *api.TopicAdminClient
	subscriptionClient = *api.SubscriptionAdminClient
)

// Backend is one project on Google, on Google's emulator, or on pulsub's embedded service.
type Backend struct {
	project  string // projects/{id}
	labels   map[string]string
	clientID string
	isGoogle bool
	log      *slog.Logger

	topics        pool[topicClient]
	subscriptions pool[subscriptionClient]
	// Streams have connections of their own, so that an ack never queues behind deliveries.
	streams pool[subscriptionClient]
	metrics pool[metricClient]

	admin, seek, data policy
	keepAlive         keepAlive
	// answersPings is false until an Endpoint has answered a stream's ping. Google's emulator never does.
	answersPings atomic.Bool

	retentionWarning, seekWarning sync.Once
	// recreating keeps streams from opening while seekOnEmulator replaces a subscription.
	recreating sync.RWMutex
	// open is the set of live *stream values.
	open sync.Map
}

var _ backend.Backend = (*Backend)(nil)

// New does not use the network, and leaves the search for default credentials to the first call:
// Ping tells whether all is well. The Backend outlives ctx, and lasts until Close.
func New(ctx context.Context, config Config) (*Backend, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	options, err := config.clientOptions()
	if err != nil {
		return nil, err
	}
	metricOptions, err := config.metricOptions()
	if err != nil {
		return nil, err
	}
	b := &Backend{
		project:   "projects/" + config.Project,
		clientID:  rand.Text(),
		labels:    translate.Labels(config.Installation),
		isGoogle:  config.isGoogle(),
		log:       cmp.Or(config.Logger, slog.Default()),
		data:      policy{timeout: dataTimeout},
		keepAlive: defaultKeepAlive,
	}
	adminTimeout := endpointAdminTimeout
	if b.isGoogle {
		adminTimeout = googleAdminTimeout
		b.answersPings.Store(true)
	}
	adminPacers, seekPacers := config.pacers()
	b.admin = policy{timeout: adminTimeout, pacers: adminPacers}
	b.seek = policy{timeout: adminTimeout, pacers: seekPacers}
	b.setDialers(context.WithoutCancel(ctx), options, metricOptions)
	return b, nil
}

func (b *Backend) setDialers(ctx context.Context, options, metricOptions []option.ClientOption) {
	b.metrics.dial = func() (metricClient, error) { return dialMetrics(ctx, metricOptions...) }
	b.topics.dial = func() (topicClient, error) { return dialTopics(ctx, options...) }
	b.subscriptions.dial = func() (subscriptionClient, error) { return dialSubscriptions(ctx, options...) }
	b.streams.dial = func() (subscriptionClient, error) {
		return dialSubscriptions(ctx, append(slices.Clone(options),
			option.WithGRPCDialOption(grpc.WithStaticStreamWindowSize(streamBufferBytes)),
			option.WithGRPCDialOption(grpc.WithStaticConnWindowSize(16*streamBufferBytes)))...)
	}
}

// TopicPath gives projects/{project}/topics/{topic}.
func (b *Backend) TopicPath(topic string) string {
	return b.project + "/topics/" + topic
}

// SubscriptionPath gives projects/{project}/subscriptions/{subscription}.
func (b *Backend) SubscriptionPath(subscription string) string {
	return b.project + "/subscriptions/" + subscription
}

// Close ends every call and stream, and closes the connections.
func (b *Backend) Close() error {
	b.endStreams(errClosed, func(*stream) bool { return true })
	return errors.Join(b.topics.close(), b.subscriptions.close(), b.streams.close(), b.metrics.close())
}

// call runs one unary call on a resource of pulsub's, under a policy.
func call[C io.Closer](ctx context.Context, p policy, clients *pool[C], id string, rpc func(context.Context, C) error) error {
	if err := checkOwned(id); err != nil {
		return err
	}
	return p.run(ctx, func(ctx context.Context) error {
		return clients.use(func(client C) error { return rpc(ctx, client) })
	})
}

func checkOwned(id string) error {
	if !translate.IsOwnedID(id) {
		return fmt.Errorf("%w: pulsub did not make %q, and leaves it alone", backend.ErrRefused, id)
	}
	return nil
}

// describe says what was being done, and to what. A nil error stays nil.
func describe(action, id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, id, err)
}
