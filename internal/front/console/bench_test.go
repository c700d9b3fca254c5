//go:build browser

package console_test

import (
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// BenchmarkTopicList times what a user waits for among 10,000 topics, up to the frame that shows it.
func BenchmarkTopicList(b *testing.B) {
	srv := pulsubtest.StartWithTopics(b, 10_000)
	p := newPage(b, srv.URL)
	painted := func(condition string) {
		p.until(`(` + condition + `) && new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(true))))`)
	}
	open := func() {
		p.open("/console/topics")
		painted(`rows().length === 50 && control("Next") && control("default") && scope.innerText.includes("1–50 of 10,000")`)
	}
	// measure runs each step after a preparation that is not timed.
	measure := func(name string, prepare, step func()) {
		b.Run(name, func(b *testing.B) {
			p.t = b
			for b.Loop() {
				b.StopTimer()
				prepare()
				b.StartTimer()
				step()
			}
			b.ReportMetric(float64(b.Elapsed().Milliseconds())/float64(b.N), "ms/op")
		})
	}
	forget := func() {
		p.do(chromedp.Navigate("about:blank"))
		_, err := chromedp.Call(p.ctx, network.ClearBrowserCache, cdp.Empty{})
		require.NoError(p.t, err)
	}
	measure("open after a restart", func() { forget(); srv.Restart(); p.base = srv.URL }, open)
	measure("open", forget, open)
	measure("sort", open, func() {
		p.click("Backlog")
		painted(`all("td")[5].innerText === "100" && !document.querySelector("[aria-busy]")`)
	})
	measure("turn the page", open, func() {
		p.click("Next")
		painted(`scope.innerText.includes("51–100 of 10,000")`)
	})
	measure("search", open, func() {
		p.fill("search", "t9876")
		painted(`rows().length === 1`)
	})
}
