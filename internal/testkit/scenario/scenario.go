// Package scenario replays and records conformance scenarios, for Go tests and for the command in test/conformance.
// The format is described in testdata/conformance/README.md.
package scenario

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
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
	// Record is Pulsar, and writes its reply under each request that has none.
	Record bool
}

// Run replays the scenarios at paths, each a file or a folder of them, against
// the plain HTTP server at baseURL. Each file is a parallel subtest in a tenant
// of its own, so stop the server with t.Cleanup and not with defer.
func Run(t *testing.T, baseURL string, opts Options, paths ...string) {
	t.Helper()
	files, err := Find(paths...)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name := filepath.Base(filepath.Dir(file)) + "/" + strings.TrimSuffix(filepath.Base(file), extension)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := Play(t.Context(), baseURL, opts, file); err != nil {
				t.Error(err)
			}
		})
	}
}

// Find lists the scenarios at paths, each a file or a folder of them.
func Find(paths ...string) (files []string, err error) {
	if len(paths) == 0 {
		return nil, errors.New("no scenario paths were given")
	}
	for _, root := range paths {
		before := len(files)
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && (path == root || filepath.Ext(path) == extension) {
				files = append(files, path)
			}
			return err
		})
		if err != nil || len(files) == before {
			return nil, cmp.Or(err, fmt.Errorf("no scenarios in %s", root))
		}
	}
	return files, nil
}

// A player holds the state of one run of one scenario.
type player struct {
	baseURL string
	side    string // the clause that takes the place of "want"
	vars    variables
	// recorded has the replies to write, by the line above each. It is nil unless they are wanted.
	recorded map[int]string
}

// Play replays one file. It stops at the first failure, since later steps build on earlier ones.
func Play(ctx context.Context, baseURL string, opts Options, file string) error {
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
	if opts.Pulsar || opts.Record {
		p.side = "pulsar"
	}
	if opts.Record {
		p.recorded = map[int]string{}
	}
	for _, s := range steps {
		if err := p.do(ctx, s); err != nil {
			return fmt.Errorf("%s:%d: %w", file, s.line, err)
		}
	}
	if len(p.recorded) > 0 {
		return insert(file, p.recorded)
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
	if p.recorded != nil && !s.has("want") && !s.has("pulsar") {
		got, err := send(ctx, p.baseURL, s.word, pathAndBody, s.contentType())
		p.recorded[s.lastLine] = p.recording(s, got)
		return err
	}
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
