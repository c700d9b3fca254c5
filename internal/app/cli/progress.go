package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	redrawEvery = 200 * time.Millisecond
	clearLine   = "\r\x1b[K"
)

// progress counts messages, and shows the count on one line of a terminal.
type progress struct {
	verb            string
	began           time.Time
	messages, bytes atomic.Int64
}

func newProgress(verb string) *progress { return &progress{verb: verb, began: time.Now()} }

func (p *progress) add(messages, bytes int) {
	p.messages.Add(int64(messages))
	p.bytes.Add(int64(bytes))
}

func (p *progress) String() string {
	count := p.messages.Load()
	return fmt.Sprintf("%d %s, %.1f MB, %.0f/s", count, p.verb, float64(p.bytes.Load())/1e6, float64(count)/time.Since(p.began).Seconds())
}

// show redraws the line until stop, which leaves the total there.
func (p *progress) show(terminal io.Writer) (stop func()) {
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(redrawEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				// The cursor goes back, so that an error message overwrites the line.
				fmt.Fprint(terminal, clearLine, p, "\r")
			case <-stopped:
				fmt.Fprint(terminal, clearLine, p, "\n")
				return
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
