//go:build browser

package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// markup would run, or break a shell command or a URL, wherever it were not treated as text.
const markup = `<img src=x onerror=alert(1)> 'a' "b" $(id) 100%25 +&#?é`

// finders are what the tests' scripts find things with, as a user does: by their words, and in the topmost dialog if one is open.
const finders = `
	const scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
	const all = (selector, within = scope) => [...within.querySelectorAll(selector)].filter((e) => e.checkVisibility());
	const control = (name, within) => all("a, button, label.check", within).find((e) => !e.disabled && (e.ariaLabel ?? e.innerText.split("\n")[0]).trim() === name);
	const field = (name) => all("input, textarea, select").find((e) => e.name === name);
	const rows = () => all("tbody tr").map((row) => row.innerText);
`

// page is a tab of headless Chromium. Anything in its console fails the test, unless it was announced.
type page struct {
	t    testing.TB
	ctx  context.Context
	base string

	mutex            sync.Mutex
	logged           []string
	expectedFailures []*regexp.Regexp
}

// Each of these tests runs a Chromium.
func init() { pgtest.Parallel = 3 }

func newPage(t testing.TB, base string) *page {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	require.NoError(t, err, "the browser tests need Debian's chromium")
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(4 * pulsubtest.Patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// A zone with an odd offset shows a time that is taken for UTC.
		chromedp.Env("TZ=Asia/Kolkata"),
	})
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	p := &page{t: t, ctx: ctx, base: base}
	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type != chromedp.ConsoleDebug {
				p.mutex.Lock()
				p.logged = append(p.logged, fmt.Sprintf("%s: %s (%s)", message.Type, message.Text, message.URL))
				p.mutex.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
		assert.Empty(t, slices.DeleteFunc(p.logged, func(line string) bool {
			return slices.ContainsFunc(p.expectedFailures, func(expected *regexp.Regexp) bool { return expected.MatchString(line) })
		}), "the browser's console")
	})
	p.do(chromedp.EmulateViewport(1366, 900))
	return p
}

// expectFailed announces requests that are meant to fail, each of which Chromium logs.
func (p *page) expectFailed(pattern string) {
	p.expectedFailures = append(p.expectedFailures, regexp.MustCompile("^error: Failed to load resource: .*"+pattern))
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

func (p *page) open(path string) {
	p.t.Helper()
	p.do(chromedp.Navigate(p.base + path))
}

func topicURL(name, tab string) string {
	return "/console/topic/" + tab + "?" + url.Values{"name": {name}}.Encode()
}

// await gives the value of an expression as soon as it is truthy. The arguments are $[0] and so on.
func await[T any](p *page, expression string, arguments ...any) (value T) {
	p.t.Helper()
	encoded, err := json.Marshal(arguments)
	require.NoError(p.t, err)
	script := fmt.Sprintf(`(async ($) => { %s; return JSON.stringify((await (%s)) || null); })(%s)`, finders, expression, encoded)
	for deadline := time.Now().Add(2 * pulsubtest.Patience); ; time.Sleep(20 * time.Millisecond) {
		result, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
		if err == nil && result != "null" {
			require.NoError(p.t, json.Unmarshal([]byte(result), &value))
			return value
		}
		if time.Now().After(deadline) {
			shown, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
			p.t.Fatalf("never true: %s with %s (%v). The page is %s", expression, encoded, err, shown)
		}
	}
}

func (p *page) until(expression string, arguments ...any) {
	p.t.Helper()
	await[any](p, expression, arguments...)
}

// sees waits for some texts, and checks that none of them has become an element.
func (p *page) sees(texts ...string) {
	p.t.Helper()
	p.until(`$.every((text) => document.body.innerText.includes(text)) && !document.querySelector("img[src=x]")`, anys(texts)...)
}

// lacks does not wait, so it must follow something that shows that the view has loaded.
func (p *page) lacks(texts ...string) {
	p.t.Helper()
	shown := await[string](p, `document.body.innerText`)
	for _, text := range texts {
		require.NotContains(p.t, shown, text)
	}
}

// hasRows waits for a table that has as many rows as texts, each holding its own.
func (p *page) hasRows(texts ...string) {
	p.t.Helper()
	p.until(`rows().length === $.length && rows().every((row, i) => row.includes($[i]))`, anys(texts)...)
}

func anys(texts []string) []any {
	values := []any{}
	for _, text := range texts {
		values = append(values, text)
	}
	return values
}

func (p *page) click(name string) {
	p.t.Helper()
	p.clickOn(`control($[0])`, name)
}

// clickInRow clicks the control of that name in the row that holds a text.
func (p *page) clickInRow(text, name string) {
	p.t.Helper()
	p.clickOn(`all("tbody tr").filter((row) => row.innerText.includes($[0])).map((row) => control($[1], row))[0]`, text, name)
}

// clickOn uses the mouse, so what is covered or out of reach cannot be clicked. It waits for the page to have loaded, which moves things.
func (p *page) clickOn(element string, arguments ...any) {
	p.t.Helper()
	at := await[[2]float64](p, `((e) => {
		if (!e || scope.querySelector("div[aria-busy]")) return null;
		e.scrollIntoView({block: "nearest", inline: "nearest"});
		const box = e.getClientRects()[0], at = [box.x + box.width / 2, box.y + box.height / 2];
		return e.contains(document.elementFromPoint(...at)) && at;
	})(`+element+`)`, arguments...)
	p.do(chromedp.MouseClickXY(at[0], at[1]))
}

// fill types over what a field holds.
func (p *page) fill(name, text string) {
	p.t.Helper()
	p.until(`field($[0]) && (field($[0]).focus(), field($[0]).select(), true)`, name)
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	require.NoError(p.t, err)
}

// choose sets a field whose picker is the browser's own.
func (p *page) choose(name, value string) {
	p.t.Helper()
	p.until(`field($[0]) && (field($[0]).value = $[1], field($[0]).value) && field($[0]).dispatchEvent(new Event("input", {bubbles: true}))`, name, value)
}

func (p *page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// confirm submits the open dialog, and waits for it to have succeeded.
func (p *page) confirm() {
	p.t.Helper()
	p.clickOn(`all("[type=submit]:enabled")[0]`)
	p.until(`!document.querySelector("dialog.action")`)
}
