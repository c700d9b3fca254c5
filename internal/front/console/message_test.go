//go:build browser

package console_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestBrowserCopiesAndDownloadsAllOfAMessage(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	createMarkupTopic(srv.Client, 0)
	// The list has only the start of a payload this long.
	payload := strings.Repeat(markup+"\n", 1000)
	id := srv.Publish(markupTopic, payload)[0]
	p, downloads := newPage(t, srv.URL), t.TempDir()
	_, err := chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: downloads})
	require.NoError(t, err)
	_, err = chromedp.CallBrowser(p.ctx, browser.SetPermission,
		browser.SetPermissionParams{Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: browser.PermissionSettingGranted})
	require.NoError(t, err)
	hasCopied := func(text string) {
		t.Helper()
		p.until(`navigator.clipboard.readText().then((text) => text === $[0])`, text)
	}

	p.open(topicURL(markupName, "messages"))
	p.clickOn(`all("tbody button")[0]`)
	p.click("Copy the payload")
	hasCopied(payload)
	// A page on plain HTTP has no clipboard, except on loopback.
	p.until(`navigator.clipboard.writeText = undefined, true`)
	p.click("Copy the id")
	hasCopied(id)

	p.click("Download")
	pulsubtest.Eventually(t, "the payload is saved", func() bool {
		saved, _ := os.ReadFile(filepath.Join(downloads, strings.ReplaceAll(id, ":", "_")+".bin"))
		return string(saved) == payload
	})
}
