package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/app/config"
	"github.com/pulsub/pulsub/internal/backend/pubsub"
	"github.com/pulsub/pulsub/internal/base/certs"
	"github.com/pulsub/pulsub/internal/base/weburl"
)

const probeTimeout = 5 * time.Second

func newReadyCommand() *cobra.Command {
	var url, endpoint, caFile string
	command := &cobra.Command{
		Use:   "ready",
		Short: "Exit with 0 if a server is ready: a health check for images without curl",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(command.Context(), probeTimeout)
			defer cancel()
			if endpoint != "" {
				return probePubSub(ctx, endpoint)
			}
			url, err := cli.ServerURL(url, ownURL())
			if err != nil {
				return err
			}
			trust, err := cli.Trust(caFile)
			// In the server's own environment, as in its container, the probe needs no flag.
			if own := strings.TrimSpace(os.Getenv(config.Variable("tls-cert-file"))); own != "" && caFile == "" && isOnLoopback(url) {
				url = strings.Replace(url, "http://", "https://", 1)
				trust, err = certs.Expecting(own)
			}
			if err != nil {
				return cli.Usage(err)
			}
			return probeServer(ctx, url, trust)
		},
	}
	command.Flags().StringVar(&url, "url", "", "the server's `URL` (default: PULSUB_URL, else from PULSUB_LISTEN, else "+cli.DefaultURL+")")
	command.Flags().StringVar(&endpoint, "pubsub-endpoint", "", "ask pulsub local or an emulator at this `host:port` instead")
	addCAFlag(command.Flags(), &caFile)
	command.MarkFlagsMutuallyExclusive("url", "pubsub-endpoint")
	return command
}

// ownURL is where a server with this environment listens.
func ownURL() string {
	host, port, err := net.SplitHostPort(strings.TrimSpace(os.Getenv(config.Variable("listen"))))
	if err != nil {
		return cli.DefaultURL
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}

func isOnLoopback(url string) bool {
	host := weburl.HostName(url)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func probeServer(ctx context.Context, url string, trust *tls.Config) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(url, "/")+"/admin/v2/brokers/ready", nil)
	if err != nil {
		return cli.Usage(err)
	}
	web := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust}}
	reply, err := web.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10)) // The status says enough without it.
		return fmt.Errorf("not ready: %s %s", reply.Status, reason)
	}
	return nil
}

func probePubSub(ctx context.Context, endpoint string) error {
	reached, err := pubsub.New(ctx, pubsub.Config{Project: "local", Endpoint: endpoint, Installation: strings.Repeat("0", 16), Logger: slog.Default()})
	if err != nil {
		return err
	}
	return errors.Join(reached.Ping(ctx), reached.Close())
}
