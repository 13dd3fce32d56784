package gcs_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/store"
	"example.com/grebe/store/gcs"
	"example.com/grebe/store/remote"
)

// useServiceAccount makes up a key whose tokens come from a URL.
func useServiceAccount(t *testing.T, tokenURL string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	account, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "test@example.com", "token_uri": tokenURL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "account.json")
	require.NoError(t, os.WriteFile(path, account, 0o600))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
}

func TestRequestsCarryTheAccountsToken(t *testing.T) {
	testbed.Setenv(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/grant":
			fmt.Fprint(w, `{"access_token": "right", "token_type": "Bearer", "expires_in": 3600}`)
		case r.URL.Path == "/grant-another":
			fmt.Fprint(w, `{"access_token": "hunter2", "token_type": "Bearer", "expires_in": 3600}`)
		case r.URL.Path == "/refuse":
			http.Error(w, "hunter2", http.StatusBadRequest)
		case r.Header.Get("Authorization") == "Bearer right":
			fmt.Fprint(w, `{"metadata": {"grebe-token": "found"}}`)
		default:
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	config := gcs.Config{Bucket: "bucket", Endpoint: server.URL}
	_, err := gcs.New(t.Context(), config)
	require.ErrorIs(t, err, store.ErrDenied)

	for path, want := range map[string]error{"/grant": nil, "/grant-another": store.ErrDenied, "/refuse": store.ErrDenied} {
		useServiceAccount(t, server.URL+path)
		b, err := gcs.New(t.Context(), config)
		require.NoError(t, err)
		token, err := b.Token(t.Context(), "a")
		require.ErrorIs(t, err, want)
		require.NotContains(t, fmt.Sprint(err), "hunter2")
		require.Equal(t, want == nil, token == "found")
		require.NoError(t, b.Close())
	}
}

func TestTheEmulatorVariableNeedsNoCredentials(t *testing.T) {
	testbed.Setenv(t)
	t.Setenv("STORAGE_EMULATOR_HOST", testbed.GCS(t).Endpoint)
	b, err := gcs.New(t.Context(), gcs.Config{Bucket: testbed.Name})
	require.NoError(t, err)
	s, err := remote.New(b, remote.Options{})
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, store.Put(t.Context(), s, "a", []byte("text")))
	data, err := s.Get(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, "text", string(data))
}
