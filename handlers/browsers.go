package handlers

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/base/weburl"
	"github.com/pulsub/pulsub/internal/pulsar"
)

var (
	errForeignPage = pulsar.Refuse(pulsar.Forbidden, "A web page of another origin may not call this server without a token: "+
		"serve the page from here, or add its origin to --allowed-origins")
	errUnknownPage = pulsar.Refuse(pulsar.Forbidden, "This request can change something, and the browser does not say which page sent it: use curl, or a token")
)

// Sites keeps other sites' pages from using a visitor's browser against a server that asks it for no token.
type Sites struct {
	// Hosts are the server's names besides addresses and localhost, as weburl.HostName gives them. A * stands for any beginning.
	Hosts []string
	// Origins are the other sites that are let in, as weburl.Origin gives them.
	Origins []string
	// Loopback says that the server listens only there.
	Loopback bool
}

// check is for a request without a token. It allocates nothing for one that passes and has no Origin.
func (s *Sites) check(r *http.Request) error {
	if err := s.checkHost(r); err != nil {
		return err
	}
	return s.checkPage(r)
}

// checkHost stops DNS rebinding, where a site points its own name at this server and so becomes the same origin.
// Other clients may use any name, as they do behind a load balancer.
func (s *Sites) checkHost(r *http.Request) error {
	host := r.Host
	if forwarded := forwardedHost(r); forwarded != "" && s.isOwnHost(host) {
		host = forwarded
	}
	if s.isOwnHost(host) || isProbe(r) {
		return nil
	}
	// Libraries send an Origin for a socket, but only browsers for anything else.
	fromPage := isBrowser(r) || (r.Header["Origin"] != nil && !isSocket(r))
	// Nothing but this machine reaches loopback, so a public name there needs a proxy to explain it.
	unexplained := s.Loopback && strings.Contains(host, ".") && !isForwarded(r)
	if fromPage || unexplained {
		return pulsar.Refuse(pulsar.Forbidden, "This server does not know itself as %q, so another site may be posing as it: "+
			"add the name to --allowed-hosts, or use the server's address", rest.Shorten([]byte(withoutPort(host))))
	}
	return nil
}

func (s *Sites) isOwnHost(host string) bool {
	name := strings.TrimSuffix(strings.ToLower(withoutPort(host)), ".")
	if name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") || isAddress(name) {
		return true
	}
	return slices.ContainsFunc(s.Hosts, func(allowed string) bool {
		ending, isPattern := strings.CutPrefix(allowed, "*")
		return name == allowed || (isPattern && strings.HasSuffix(name, ending))
	})
}

// isAddress looks before it parses, since a failure allocates.
func isAddress(name string) bool {
	if last := name[len(name)-1]; (last < '0' || last > '9') && last != ']' {
		return false
	}
	_, err := netip.ParseAddr(strings.Trim(name, "[]"))
	return err == nil
}

func withoutPort(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		return host[:colon]
	}
	return host
}

// checkPage refuses what a page of another origin sends, but for a link that is followed to a read.
// http.CrossOriginProtection would let every GET through, and so every socket.
func (s *Sites) checkPage(r *http.Request) error {
	site, origin := first(r, "Sec-Fetch-Site"), first(r, "Origin")
	switch {
	case site == "same-origin" || site == "none" || slices.Contains(s.Origins, origin):
		return nil
	case site != "":
		if r.Method == http.MethodGet && first(r, "Sec-Fetch-Dest") == "document" && !readChanges(r) {
			return nil
		}
		return errForeignPage
	case origin != "":
		if isSameOrigin(origin, r) || (isSocket(r) && !isBrowser(r) && isLibraryOrigin(origin, r.Host)) {
			return nil
		}
		return errForeignPage
	case readChanges(r) && isBrowser(r):
		// Over plain HTTP, except to loopback, a browser sends neither header for an image or a link.
		return errUnknownPage
	}
	return nil
}

// readChanges tells whether a GET may create a topic.
func readChanges(r *http.Request) bool {
	return r.URL.RawQuery != "" && strings.HasSuffix(r.URL.Path, "/partitions") && r.URL.Query().Has("checkAllowAutoCreation")
}

// isSameOrigin leaves the scheme out, which a proxy may have changed.
func isSameOrigin(origin string, r *http.Request) bool {
	_, host, _ := strings.Cut(weburl.Origin(origin), "://")
	names := func(given string) bool {
		return strings.EqualFold(host, given) || strings.EqualFold(host+":80", given) || strings.EqualFold(host+":443", given)
	}
	return host != "" && (names(r.Host) || names(forwardedHost(r)))
}

// isLibraryOrigin takes what WebSocket libraries make up: the server's host with or without a scheme and a port, or localhost.
func isLibraryOrigin(origin, host string) bool {
	if !strings.Contains(origin, "://") {
		origin = "//" + origin
	}
	parsed, err := url.Parse(origin)
	if err != nil {
		return false
	}
	server, name := url.URL{Host: host}, parsed.Hostname()
	if parsed.Port() != "" && server.Port() != "" && parsed.Port() != server.Port() {
		return false
	}
	address, _ := netip.ParseAddr(name) // A name gives the zero address, which is not loopback.
	return strings.EqualFold(name, server.Hostname()) || name == "localhost" || address.IsLoopback()
}

// isBrowser allows for PowerShell, which calls itself Mozilla too.
func isBrowser(r *http.Request) bool {
	agent := first(r, "User-Agent")
	return r.Header["Sec-Fetch-Site"] != nil || (strings.HasPrefix(agent, "Mozilla/") && !strings.Contains(agent, "PowerShell/"))
}

// isProbe spares a load balancer's health check, some of which pose as browsers.
func isProbe(r *http.Request) bool {
	return r.URL.Path == rest.V2.Prefix+"/brokers/ready" || r.URL.Path == rest.V1.Prefix+"/brokers/ready"
}

func isSocket(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/ws/") }

func isForwarded(r *http.Request) bool {
	return slices.ContainsFunc(forwardingHeaders, func(name string) bool { return r.Header[name] != nil })
}

var forwardingHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

func forwardedHost(r *http.Request) string {
	host, _, _ := strings.Cut(first(r, "X-Forwarded-Host"), ",")
	return strings.TrimSpace(host)
}

// first is Header.Get for a name that is in canonical form already.
func first(r *http.Request, name string) string {
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
