package postgres

import (
	"context"
	"log/slog"
	"strings"
)

const (
	logLineMax   = 2048 // bytes kept of a line: a logged statement can be megabytes
	logTailLines = 15   // lines quoted in an error
)

// logWriter passes a program's output to slog line by line, and keeps the last
// lines for an error to quote. It is not safe for concurrent use.
type logWriter struct {
	logger *slog.Logger
	line   []byte
	last   []string
}

func (w *logWriter) Write(output []byte) (int, error) {
	for _, b := range output {
		if b == '\n' {
			w.endLine()
		} else if len(w.line) < logLineMax {
			w.line = append(w.line, b)
		}
	}
	return len(output), nil
}

func (w *logWriter) endLine() {
	line := strings.TrimSpace(string(w.line))
	w.line = w.line[:0]
	if line == "" {
		return
	}
	w.logger.Log(context.Background(), levelOf(line), "Postgres log", "line", line)
	w.last = append(w.last[max(0, len(w.last)-logTailLines+1):], line)
}

func (w *logWriter) tail() string {
	w.endLine()
	return "  " + strings.Join(w.last, "\n  ")
}

// levelOf raises only what no client is told. ERROR and FATAL go to the connection
// that caused them, and are routine: a unique violation, a shutdown.
func levelOf(line string) slog.Level {
	switch {
	case strings.HasPrefix(line, "PANIC:"):
		return slog.LevelError
	case strings.HasPrefix(line, "WARNING:"), strings.HasPrefix(line, "LOG:") && strings.Contains(line, "was terminated by signal"):
		return slog.LevelWarn
	default:
		return slog.LevelDebug
	}
}
