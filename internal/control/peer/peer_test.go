package peer

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/auth"
)

var network = New([]byte("the secret of one installation.."))

func signedBy(t *testing.T, caller auth.Caller) *http.Request {
	request, err := network.sign(httptest.NewRequestWithContext(auth.With(t.Context(), caller), http.MethodGet, "/topic?force=false", nil))
	require.NoError(t, err)
	return request
}

func TestACallCarriesItsCallerButNotTheirToken(t *testing.T) {
	arrived := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived <- r }))
	defer server.Close()
	caller := auth.Caller{Role: "app", Expires: time.Unix(2e9, 0).UTC()}
	request, err := http.NewRequestWithContext(auth.With(t.Context(), caller), http.MethodGet, server.URL+"/a%2Fb%20c/?q=1", nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer token")
	reply, err := network.Client().Do(request)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())

	received := <-arrived
	verified, err := network.Verify(received)
	require.NoError(t, err)
	require.Equal(t, caller, verified)
	require.Empty(t, received.Header.Get("Authorization"))
}

func TestACredentialHoldsForOneRequestOfOneInstallation(t *testing.T) {
	_, err := New([]byte("the secret of another one, too..")).Verify(signedBy(t, auth.Caller{Role: "app"}))
	require.ErrorIs(t, err, errNotAPeer)
	for _, alter := range []func(*http.Request){
		func(r *http.Request) { r.Method = http.MethodDelete },
		func(r *http.Request) { r.URL.Path = "/other" },
		func(r *http.Request) { r.URL.RawQuery = "force=true" },
	} {
		request := signedBy(t, auth.Caller{Role: "app"})
		alter(request)
		_, err := network.Verify(request)
		require.ErrorIs(t, err, errNotAPeer)
	}
}

func TestACredentialSoonExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		request := signedBy(t, auth.Caller{Role: "app"})
		time.Sleep(life - time.Second)
		_, err := network.Verify(request)
		require.NoError(t, err)
		time.Sleep(time.Second)
		_, err = network.Verify(request)
		require.ErrorIs(t, err, errStale)
	})
}
