package auth

import (
	"context"
	"log/slog"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// AuditAction is Audit for a change that no route of its own has asked for.
func AuditAction(ctx context.Context, logger *slog.Logger, action string, topic pulsar.Topic, subscription string) {
	details := []slog.Attr{slog.String("action", action), slog.String("topic", topic.String())}
	if subscription != "" {
		details = append(details, slog.String("subscription", subscription))
	}
	Audit(ctx, logger, details...)
}

// Audit writes the line for one change, at any log level, with the role of ctx's caller. That is empty without authentication.
func Audit(ctx context.Context, logger *slog.Logger, details ...slog.Attr) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	record.AddAttrs(slog.String("role", From(ctx).Role))
	record.AddAttrs(details...)
	// Straight to the handler, which is what keeps the log level from dropping it.
	_ = logger.Handler().Handle(ctx, record) // A log that fails has nowhere to say so.
}
