package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnOpenPortNeedsAuthenticationOrConsent(t *testing.T) {
	for file, refusal := range map[string]string{
		"listen: 127.0.0.2:80":                         "",
		"listen: localhost:80":                         "",
		"listen: '[::1]:80'":                           "",
		"listen: :80":                                  "--allow-unauthenticated",
		"listen: '[::]:80'":                            "--allow-unauthenticated",
		"listen: 192.0.2.1:80":                         "--allow-unauthenticated",
		"listen: :80\nallow-unauthenticated: yes":      "",
		"listen: :80\nauth-secret-file: s":             "",
		"local-listen: :85\nauth-secret-file: s":       "embedded Pub/Sub has no authentication",
		"local-listen: :85\nallow-unauthenticated: on": "",

		"tls-cert-file: c": "go together",
		"tls-cert-file: c\ntls-key-file: k\nadvertise-url: http://a:80":   "https://",
		"allowed-hosts: [A.example, 'b:80', 'https://c/', '*.d.example']": "",
		"allowed-hosts: a*.example":                                       "allowed-hosts must",
		"allowed-origins: https://App.example:443/":                       "",
		"allowed-origins: app.example":                                    "allowed-origins must",
	} {
		if settings := mustLoad(t, file, nil); refusal == "" {
			require.NoError(t, settings.Check(), file)
		} else {
			require.ErrorContains(t, settings.Check(), refusal, file)
		}
	}
}
