package handlers

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/front/console"
)

// consoleFile finds what a browser asks of the console. The files hold no data, so they are outside the router and its
// guard: a browser cannot show a token for a page.
func consoleFile(r *http.Request) (console.File, bool) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return console.File{}, false
	}
	switch path := r.URL.Path; {
	case strings.HasPrefix(path, console.Assets):
		return console.Asset(strings.TrimPrefix(path, console.Assets))
	case path == "/console" || strings.HasPrefix(path, "/console/"),
		path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
		return console.Page(), true
	}
	return console.File{}, false
}

func serveConsole(w http.ResponseWriter, r *http.Request, file console.File) {
	header := w.Header()
	header.Set("Content-Type", file.ContentType)
	header.Set("Content-Security-Policy", console.ContentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	if file.Immutable {
		header.Set("Cache-Control", "max-age=31536000, immutable")
	}
	header.Set("ETag", file.ETag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file.Body))
}
