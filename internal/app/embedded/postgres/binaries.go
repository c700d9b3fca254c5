package postgres

import (
	"context"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const oldestMajor = 14

// installPatterns are the folders where packages put a server, off the PATH.
var installPatterns = []string{
	"/usr/lib/postgresql/*/bin",         // Debian, Ubuntu
	"/usr/pgsql-*/bin",                  // Red Hat
	"/usr/libexec/postgresql*",          // Alpine
	"/opt/homebrew/opt/postgresql*/bin", // Homebrew on Apple silicon
	"/usr/local/opt/postgresql*/bin",    // Homebrew on Intel
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"/usr/local/pgsql/bin", // built from source
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// chooseBinaries returns the folder of a Postgres that can run a cluster of the
// given major version, or of any that is recent enough for noCluster.
func (s *Server) chooseBinaries(ctx context.Context, major int) (string, error) {
	if s.cfg.BinDir != "" {
		return s.checkBinDir(ctx, major)
	}
	for dir := range installedDirs(ctx) {
		if found, err := binariesMajor(ctx, s.account, dir); err == nil && suits(found, major) {
			return dir, nil
		}
	}
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	if !suits(downloadMajor, major) {
		return "", s.wrongMajor(major, "that is not installed")
	}
	dir, err := s.downloadBinaries(ctx)
	if err != nil {
		return "", fmt.Errorf("no suitable Postgres is installed, and none could be fetched: %w. Install Postgres %s "+
			"(the package postgresql in apt, apk and Homebrew, postgresql-server in dnf), or give --database-url", err, wanted(major))
	}
	return dir, nil
}

func wanted(major int) string {
	if major == noCluster {
		return fmt.Sprintf("%d or later", oldestMajor)
	}
	return strconv.Itoa(major)
}

func (s *Server) checkBinDir(ctx context.Context, major int) (string, error) {
	dir, err := filepath.Abs(s.cfg.BinDir)
	if err != nil {
		return "", err
	}
	found, err := binariesMajor(ctx, s.account, dir)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s must hold the programs postgres and initdb: %w", dir, err)
	case suits(found, major):
		return dir, nil
	case major == noCluster:
		return "", fmt.Errorf("%s holds Postgres %d: name a folder with %s", dir, found, wanted(major))
	default:
		return "", s.wrongMajor(major, fmt.Sprintf("%s holds Postgres %d", dir, found))
	}
}

func (s *Server) wrongMajor(major int, instead string) error {
	return fmt.Errorf("the data in %s needs Postgres %d, but %s. Nothing was changed: "+
		"install Postgres %[2]d, upgrade the data with pg_upgrade, or choose another --data-dir", s.clusterDir(), major, instead)
}

func suits(binaries, cluster int) bool {
	return binaries == cluster || cluster == noCluster && binaries >= oldestMajor
}

// installedDirs yields the folders that may hold a server, best first. It is lazy
// so that a start pays only for the places that it has to try.
func installedDirs(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
		for _, pattern := range installPatterns {
			matches, _ := filepath.Glob(pattern)
			slices.Reverse(matches) // newest first
			dirs = append(dirs, matches...)
		}
		for _, dir := range dirs {
			if !yield(dir) {
				return
			}
		}
		if dir, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
			yield(strings.TrimSpace(string(dir)))
		}
	}
}

// binariesMajor runs the server in dir to learn its version, which also shows
// that the account can run it.
func binariesMajor(ctx context.Context, as account, dir string) (int, error) {
	for _, program := range []string{"postgres", "initdb"} {
		if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
			return 0, err
		}
	}
	output, err := as.command(ctx, filepath.Join(dir, "postgres"), "--version").CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("run postgres --version as %s: %w, with the output %.500q", as, err, output)
	}
	match := versionPattern.FindSubmatch(output)
	if match == nil {
		return 0, fmt.Errorf("postgres --version printed %.500q", output)
	}
	return strconv.Atoi(string(match[1]))
}
