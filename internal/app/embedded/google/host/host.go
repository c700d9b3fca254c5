// Package host is what the embedded Pub/Sub and the embedded Lite get from their server, and the answers that they share.
package host

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
)

const defaultPageSize, maxPageSize = 100, 1000

// Config is what a service needs from its server.
type Config struct {
	Faults *faults.Faults
	Logger *slog.Logger
	// Unthrottled lifts the cap of 1 MB/s per ordering key, and the capacity of Lite's partitions.
	Unthrottled bool
	// Stopping is closed to end all pulls and streams, present and future, with ErrStopping.
	Stopping <-chan struct{}
	// Streams has the goroutines that may outlast a stream's handler.
	Streams *sync.WaitGroup
}

// These are the same in both of Google's services.
var (
	ErrStopping  = status.Error(codes.Unavailable, "the local service is stopping")
	ErrPageToken = Invalid("invalid page_token: pass the next_page_token of the page before")
)

// Invalid is an INVALID_ARGUMENT.
func Invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// NotFound is the answer for a path that names nothing.
func NotFound(name string) error {
	return status.Errorf(codes.NotFound, "resource not found: %s", name)
}

// Paged is a request for a list.
type Paged interface {
	GetPageSize() int32
	GetPageToken() string
}

// PageSize is what a request asks for, within the limit.
func PageSize(req Paged) (int, error) {
	if req.GetPageSize() < 0 {
		return 0, Invalid("page_size is %d: it must not be negative", req.GetPageSize())
	}
	return min(cmp.Or(int(req.GetPageSize()), defaultPageSize), maxPageSize), nil
}

// NewID is random, so that no id returns after a delete or a restored backup.
func NewID() int64 {
	return rand.Int64N(1 << 62) //nolint:gosec // Ids need to be distinct, not secret.
}
