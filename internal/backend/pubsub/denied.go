package pubsub

import (
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/backend"
)

// Is tells a missing permission from the service's other refusals.
func (e *serviceError) Is(target error) bool {
	return target == backend.ErrDenied && e.status.Code() == codes.PermissionDenied
}
