// Package testbed runs real object servers on loopback for tests: versitygw for S3
// and fake-gcs-server for GCS. It builds them into the repository's .tools
// directory on first need, which takes minutes.
package testbed

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed/proxy"
	"example.com/grebe/store/remote"
)

// Name is the name of the one bucket on each server.
const Name = "grebe"

// The dummy credentials of the S3 server.
const (
	AccessKey = "testbed-access"
	SecretKey = "testbed-secret"
)

// A Bucket is empty at first, and its server stops when the test ends.
type Bucket struct {
	// Location is a store in the bucket, for location.Open or the command line.
	Location string
	// Endpoint is the server's URL.
	Endpoint string
	// Env holds the NAME=value pairs that a process needs to use Location. They
	// keep the SDKs from the developer's own credentials and from metadata servers.
	Env []string

	scheme, options string
}

// S3 starts a versitygw.
func S3(t testing.TB) Bucket {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, Name), 0o700))
	endpoint, stop, err := StartS3(root)
	require.NoError(t, err)
	t.Cleanup(stop)
	return Bucket{scheme: "s3", Env: Env()}.At(endpoint)
}

// StartS3 starts a versitygw whose buckets are the directories in root.
func StartS3(root string) (endpoint string, stop func(), err error) {
	return start(versitygw, func(host, port string) []string {
		return []string{
			"--port", host + ":" + port, "--access", AccessKey, "--secret", SecretKey,
			"--keep-alive", "--quiet", "posix", root,
		}
	})
}

// GCS starts a fake-gcs-server.
func GCS(t testing.TB) Bucket {
	t.Helper()
	seed := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(seed, Name), 0o700))
	endpoint, stop, err := start(fakeGCS, func(host, port string) []string {
		return []string{"-scheme", "http", "-host", host, "-port", port, "-backend", "memory", "-data", seed, "-log-level", "error"}
	})
	require.NoError(t, err)
	t.Cleanup(stop)
	return Bucket{scheme: "gs", options: "&anonymous=true", Env: Env()}.At(endpoint)
}

// At returns the bucket as reached through another endpoint.
func (b Bucket) At(endpoint string) Bucket {
	b.Endpoint = endpoint
	b.Location = b.scheme + "://" + Name + "/store?endpoint=" + url.QueryEscape(endpoint) + b.options
	return b
}

// Proxied returns the bucket as reached through a new proxy, which stops when the test ends.
func (b Bucket) Proxied(t testing.TB, c proxy.Config) (Bucket, *proxy.Proxy) {
	t.Helper()
	if b.scheme == "gs" && c.Decide == nil {
		c.Decide = spareChunks
	}
	p, err := proxy.Start("127.0.0.1:0", b.Endpoint, c)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return b.At(p.URL()), p
}

// spareChunks lets the reply to a full chunk of an upload through. Unlike GCS,
// fake-gcs-server appends a chunk again if it is sent again.
func spareChunks(r proxy.Request) proxy.Fault {
	if r.Up == remote.PartSize && r.Fault != proxy.None && r.Fault != proxy.Delay {
		return proxy.FailBefore
	}
	return r.Fault
}

// Env returns the environment of every [Bucket].
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_REGION=us-east-1", "AWS_PROFILE=", "AWS_DEFAULTS_MODE=legacy", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		// A file that is not there ends Google's search for credentials at its first step.
		"GOOGLE_APPLICATION_CREDENTIALS=" + filepath.Join(os.DevNull, "none"),
		"GOOGLE_AUTH_TRUST_BOUNDARY_ENABLED=false", "STORAGE_EMULATOR_HOST=",
	}
}

// Setenv gives this process the environment of [Env] until the test ends.
func Setenv(t testing.TB) {
	for _, pair := range Env() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}
