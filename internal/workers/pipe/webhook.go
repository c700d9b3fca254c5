package pipe

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// DefaultWebhookTimeout is the Timeout of a webhook that sets none.
	DefaultWebhookTimeout = 30 * time.Second
	// maxReplyBytes is how much of a reply is read, and dropped, so that its connection can serve again.
	maxReplyBytes = 64 << 10
)

// Webhook is a target from the server's configuration.
//
// Each message is one POST, one at a time and in order. The body is the message's JSON, as in a batch:
// see Message.MarshalJSON. Any 2xx status takes the message. Every other reply is a failure, a redirect too.
type Webhook struct {
	// URL and Headers may hold secrets, and never show in errors or logs.
	URL     string
	Headers map[string]string
	// Timeout bounds one call: 30 s if zero.
	Timeout time.Duration
}

type webhookTarget struct {
	Webhook
	name   string
	client *http.Client
}

func newWebhookTarget(name string, hook *Webhook) *webhookTarget {
	return &webhookTarget{Webhook: *hook, name: name, client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxReplyBytes},
		Timeout:       cmp.Or(hook.Timeout, DefaultWebhookTimeout),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (w *webhookTarget) takes([]Message) int { return 1 }

func (w *webhookTarget) deliver(ctx context.Context, messages []Message) []outcome {
	return []outcome{{err: w.post(ctx, &messages[0])}}
}

func (w *webhookTarget) post(ctx context.Context, m *Message) error {
	body, err := m.MarshalJSON()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return pulsar.Refuse(pulsar.Invalid, "The webhook %s has a URL that is not valid", w.name)
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range w.Headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	reply, err := w.client.Do(request)
	if err != nil {
		return pulsar.Refuse(pulsar.Unavailable, "The webhook %s failed: %s", w.name, w.withoutSecrets(err))
	}
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes) // The status is the answer.
	_ = reply.Body.Close()
	switch reply.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return pulsar.Refuse(pulsar.Unavailable, "The webhook %s answered %d, and redirects are not followed", w.name, reply.StatusCode)
	}
	return pulsar.Refuse(pulsar.Unavailable, "The webhook %s answered %d", w.name, reply.StatusCode)
}

// withoutSecrets names the kind of fault. The error's own text can quote the URL, its host or the reply.
func (w *webhookTarget) withoutSecrets(err error) string {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return "no answer within " + w.client.Timeout.String()
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name cannot be resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate cannot be verified"
	}
	if failure, ok := errors.AsType[*os.SyscallError](err); ok {
		return failure.Error()
	}
	return "the connection ended without a valid HTTP reply"
}
