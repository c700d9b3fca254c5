// Package scenario replays conformance scenarios from Go tests. The format is
// described in testdata/conformance/README.md; scripts/conformance is the same
// replayer for the command line.
package scenario

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	extension    = ".scenario"
	pollPatience = 5 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Options describes the server that the scenarios run against.
type Options struct {
	// Cluster is the server's own cluster. The default is "standalone".
	Cluster string
	// Pulsar expects Pulsar's reply where pulsub departs from it.
	Pulsar bool
}

// Run replays the scenarios at paths, each a file or a folder of them, against
// the plain HTTP server at baseURL. Each file is a parallel subtest in a tenant
// of its own, so stop the server with t.Cleanup and not with defer.
func Run(t *testing.T, baseURL string, opts Options, paths ...string) {
	t.Helper()
	if len(paths) == 0 {
		t.Fatal("no scenario paths were given")
	}
	for _, path := range paths {
		files, err := find(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			name := filepath.Base(filepath.Dir(file)) + "/" + strings.TrimSuffix(filepath.Base(file), extension)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				if err := play(t.Context(), baseURL, opts, file); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func find(root string) ([]string, error) {
	var files []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (path == root || filepath.Ext(path) == extension) {
			files = append(files, path)
		}
		return err
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("no scenarios in %s", root)
	}
	return files, err
}

// A player holds the state of one run of one scenario.
type player struct {
	baseURL string
	side    string // the clause that takes the place of "want"
	vars    variables
}

// play stops at the first failure, since later steps build on earlier ones.
func play(ctx context.Context, baseURL string, opts Options, file string) error {
	steps, err := load(file)
	if err != nil {
		return err
	}
	p := player{baseURL: baseURL, side: "pulsub", vars: variables{
		"tenant":  freshTenant(),
		"cluster": cmp.Or(opts.Cluster, "standalone"),
		"bom":     "\ufeff",
		"newline": "\n",
	}}
	if opts.Pulsar {
		p.side = "pulsar"
	}
	for _, s := range steps {
		if err := p.do(ctx, s); err != nil {
			return fmt.Errorf("%s:%d: %w", file, s.line, err)
		}
	}
	return nil
}

func freshTenant() string {
	var id [6]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return "t" + hex.EncodeToString(id[:])
}

func (p *player) do(ctx context.Context, s step) error {
	rest, err := p.vars.expand(s.rest)
	if err != nil {
		return err
	}
	switch s.word {
	case "set":
		name, value, _ := strings.Cut(rest, " ")
		p.vars[name] = value
	case "now":
		p.vars[rest] = strconv.FormatInt(time.Now().UnixMilli(), 10)
	case "sleep":
		pause, err := time.ParseDuration(rest + "s")
		if err != nil {
			return fmt.Errorf("sleep takes seconds: %w", err)
		}
		time.Sleep(pause)
	default:
		return p.request(ctx, s, rest)
	}
	return nil
}

func (p *player) request(ctx context.Context, s step, pathAndBody string) error {
	want, err := p.expectation(s)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(pollPatience)
	for {
		got, err := send(ctx, p.baseURL, s.word, pathAndBody, s.contentType())
		if err != nil {
			return fmt.Errorf("%s %.300s: no reply: %w", s.word, pathAndBody, err)
		}
		problems := want.check(got, p.vars)
		if len(problems) == 0 {
			return nil
		}
		if !s.has("poll") || time.Now().After(deadline) {
			return fmt.Errorf("%s %.300s\nexpected %s %.300s\ngot      %d %.300s\n%s",
				s.word, pathAndBody, want.status, want.body, got.status, got.body, strings.Join(problems, "\n"))
		}
		time.Sleep(pollInterval)
	}
}

func (p *player) expectation(s step) (expectation, error) {
	clause := cmp.Or(s.clauses[p.side], s.clauses["want"])
	if clause == "" {
		return expectation{}, fmt.Errorf("nothing is expected of %s: add a want line", p.side)
	}
	clause, err := p.vars.expand(clause)
	if err != nil {
		return expectation{}, err
	}
	var want expectation
	want.status, want.body, _ = strings.Cut(clause, " ")
	for _, header := range s.headers {
		if header, err = p.vars.expand(header); err != nil {
			return expectation{}, err
		}
		want.headers = append(want.headers, header)
	}
	return want, nil
}
