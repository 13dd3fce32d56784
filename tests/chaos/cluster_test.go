package chaos

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/grebe/flight"
	"example.com/grebe/internal/cli"
	"example.com/grebe/internal/testbed"
)

// TestMain lets the test binary stand in for flightsrv.
func TestMain(m *testing.M) {
	if os.Getenv("BE_FLIGHTSRV") != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

// A server is a process, which keeps its address and its disk cache when it restarts.
type server struct {
	t       *testing.T
	bucket  testbed.Bucket
	dir     string
	process *exec.Cmd
}

func newServer(t *testing.T, bucket testbed.Bucket) *server {
	s := &server{t: t, bucket: bucket, dir: t.TempDir()}
	s.start()
	t.Cleanup(s.kill)
	return s
}

func (s *server) socket() string { return filepath.Join(s.dir, "socket") }

func (s *server) start() {
	s.process = exec.Command(os.Args[0], "serve", "--store", s.bucket.Location, "--listen", "unix://"+s.socket(),
		"--stop-on-stdin-close", "--compact-interval", time.Second.String(), "--disk-cache-dir", filepath.Join(s.dir, "cache"), "--log-level", "error")
	s.process.Env, s.process.Stderr = append([]string{"BE_FLIGHTSRV=1"}, s.bucket.Env...), s.t.Output()
	_, err := s.process.StdinPipe()
	require.NoError(s.t, err)
	out, err := s.process.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, s.process.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	require.NoError(s.t, err)
}

// kill is kill -9. It fails the test if the server had already ended by itself.
func (s *server) kill() {
	require.NoError(s.t, s.process.Process.Kill())
	require.EqualError(s.t, s.process.Wait(), "signal: killed")
}

func (s *server) dial() *flight.Client {
	client, err := flight.Dial("grpc+unix://"+s.socket(), flight.ClientOptions{})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { client.Close() })
	return client
}
