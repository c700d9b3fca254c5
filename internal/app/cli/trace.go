package cli

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/pulsub/pulsub/internal/workers/adapter"
)

var traceLevels = map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "verbose": slog.LevelDebug, "debug": slog.LevelDebug}

// openLog gives the adapter's trace log, which is off unless the user asks for it.
func (p *plan) openLog() (logger *slog.Logger, closeLog func(), err error) {
	name, path := strings.ToLower(p.local[adapter.LogLevel].Value), p.local[adapter.LogFile].Value
	appends, appendGiven := p.local[adapter.LogAppend]
	if name == "" && path != "" {
		name = "info"
	}
	level, known := traceLevels[name]
	switch {
	case appendGiven && path == "":
		return nil, nil, fmt.Errorf("%s has no effect without --log-file", appends.Name)
	case name == "" || name == "off":
		return slog.New(slog.DiscardHandler), func() {}, nil
	case !known:
		return nil, nil, fmt.Errorf("--log-level must be off, error, info or verbose, not %q", name)
	}
	file, closeLog := p.Stderr, func() {}
	if path != "" {
		if file, err = p.openLogFile(path, appends.Value != "false"); err != nil {
			return nil, nil, err
		}
		closeLog = func() { _ = file.Close() }
	}
	return slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: level})), closeLog, nil
}

func (p *plan) openLogFile(path string, appends bool) (*os.File, error) {
	if p.holdsMessagesOrKey(path) {
		return nil, fmt.Errorf("the log would overwrite %s, which this command also uses: name another log file", path)
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !appends {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o600)
}

func (p *plan) holdsMessagesOrKey(path string) bool {
	log, err := os.Stat(path)
	if err != nil || !log.Mode().IsRegular() {
		return path == p.File
	}
	same := func(other os.FileInfo, err error) bool { return err == nil && os.SameFile(log, other) }
	return same(os.Stat(p.File)) || same(os.Stat(p.local[adapter.CredentialsFile].Value)) || same(p.Stdin.Stat()) || same(p.Stdout.Stat())
}
