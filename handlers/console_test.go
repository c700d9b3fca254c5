package handlers_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/front/console"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestThePageAndItsFilesAreServedWithoutAToken(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.Authenticated(t))
	page := srv.WithHeader("Accept", "text/html,*/*").Expect(http.StatusOK, http.MethodGet, "/", nil)
	require.Equal(t, console.ContentSecurityPolicy, page.Header.Get("Content-Security-Policy"))
	require.Equal(t, page.Body, srv.Expect(http.StatusOK, http.MethodGet, "/console/topic/messages?name=a/b/c", nil).Body)

	links := regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(page.Body, -1)
	require.Greater(t, len(links), 10)
	for _, link := range links {
		file := srv.Expect(http.StatusOK, http.MethodGet, link[1], nil)
		require.Regexp(t, `^(text/javascript|text/css|image/svg)`, file.Header.Get("Content-Type"), link[1])
		require.Contains(t, file.Header.Get("Cache-Control"), "immutable")
		srv.WithHeader("If-None-Match", file.Header.Get("ETag")).Expect(http.StatusNotModified, http.MethodGet, link[1], nil)
	}

	require.Equal(t, "no-cache", page.Header.Get("Cache-Control"))
	ofAnotherVersion := srv.Expect(http.StatusOK, http.MethodGet, console.Assets+"0123/main.js", nil)
	require.Equal(t, "no-cache", ofAnotherVersion.Header.Get("Cache-Control"))

	root := srv.As(pulsubtest.Superuser)
	for _, path := range []string{"/", console.Assets + "0123/missing.js", console.Assets + "../page.html"} {
		require.Contains(t, root.Expect(http.StatusNotFound, http.MethodGet, path, nil).Reason(), "No such route", path)
	}
	srv.Expect(http.StatusUnauthorized, http.MethodPost, "/console/topics", nil)
}
