// Package weburl reads web addresses as operators and browsers write them.
package weburl

import (
	"net/url"
	"strings"
)

// IsValid tells whether text is an http or https URL with a host.
func IsValid(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Hostname() != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// HostName gives the name, in lower case, in a host, a host:port or a URL: "" if there is none.
func HostName(text string) string {
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
}

// Origin spells a site's address as a browser does in the header Origin: "" if it is not one.
func Origin(text string) string {
	parsed, err := url.Parse(strings.ToLower(text))
	if err != nil || !IsValid(parsed.String()) || strings.Trim(parsed.Path, "/") != "" || strings.Contains(parsed.Host, "*") {
		return ""
	}
	usualPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	return parsed.Scheme + "://" + strings.TrimSuffix(parsed.Host, usualPort)
}
