package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"example.com/grebe/engine"
	"example.com/grebe/flight"
	"example.com/grebe/internal/testbed"
	"example.com/grebe/tickets"
)

// TestMain lets the test binary stand in for flightsrv.
func TestMain(m *testing.M) {
	if os.Getenv("BE_FLIGHTSRV") != "" {
		main()
	}
	m.Run()
}

type service struct {
	Image                   string
	Command, Ports, Volumes []string
	Environment             map[string]string
}

// start runs a service as a process, with its container's addresses and paths replaced.
func (s service) start(t *testing.T, program, address string, replacements ...string) (stop func()) {
	local := strings.NewReplacer(replacements...)
	cmd := exec.Command(program)
	for _, arg := range s.Command {
		cmd.Args = append(cmd.Args, local.Replace(arg))
	}
	cmd.Env = []string{"BE_FLIGHTSRV=1", "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull}
	for name, value := range s.Environment {
		cmd.Env = append(cmd.Env, name+"="+local.Replace(value))
	}
	for _, container := range []string{"0.0.0.0", "//s3:", "//jaeger:"} {
		require.NotContains(t, fmt.Sprint(cmd.Args, cmd.Env), container, "the test must stay on loopback")
	}
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // versitygw reports its signal as a failure.
	})
	t.Cleanup(stop)
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)
	return stop
}

// freeAddresses returns ports below those that the kernel hands out, so that no
// other test takes one before its server starts.
func freeAddresses(n int) (addresses []string) {
	for port := 20_000 + os.Getpid()%1000*10; len(addresses) < n && port < 32_000; port++ {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses = append(addresses, l.Addr().String())
			l.Close()
		}
	}
	return addresses
}

// A viewer stands in for Jaeger.
type viewer struct {
	mu    sync.Mutex
	spans []*otlp.Span
	raw   []byte
}

func (v *viewer) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	defer v.mu.Unlock()
	body, err := io.ReadAll(r.Body)
	var traces otlp.TracesData
	if err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &traces) != nil {
		return
	}
	v.raw = append(v.raw, body...)
	for _, resource := range traces.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			v.spans = append(v.spans, scope.Spans...)
		}
	}
}

// paths returns each span of a trace by its ancestry, from a span of the client.
func (v *viewer) paths(trace, parent, prefix string) (paths []string) {
	for _, s := range v.spans {
		if hex.EncodeToString(s.TraceId) == trace && hex.EncodeToString(s.ParentSpanId) == parent {
			paths = append(append(paths, prefix+s.Name), v.paths(trace, hex.EncodeToString(s.SpanId), prefix+s.Name+" > ")...)
		}
	}
	return paths
}

func TestTheComposeLayoutAsProcesses(t *testing.T) {
	text, err := os.ReadFile("../../docker-compose.yml")
	require.NoError(t, err)
	var compose struct{ Services map[string]service }
	require.NoError(t, yaml.Unmarshal(text, &compose))
	for _, s := range compose.Services {
		for _, port := range s.Ports {
			require.True(t, strings.HasPrefix(port, "127.0.0.1:"), "%s is open to the network", port)
		}
	}
	traces, free := new(viewer), freeAddresses(5)
	jaeger := httptest.NewServer(traces)
	t.Cleanup(jaeger.Close)

	testbed.S3(t) // It builds versitygw, whose version the image must have.
	s3, buckets := compose.Services["s3"], t.TempDir()
	_, version, _ := strings.Cut(s3.Image, ":")
	require.NoError(t, os.Mkdir(filepath.Join(buckets, filepath.Base(s3.Volumes[0])), 0o700))
	s3.start(t, "../../.tools/versitygw-"+version+"/versitygw", free[4], "0.0.0.0:7070", free[4], "/buckets", buckets)

	published := func(name string) string { return strings.TrimSuffix(compose.Services[name].Ports[0], ":8815") }
	var stops []func()
	for i, name := range []string{"server1", "server2"} {
		stops = append(stops, compose.Services[name].start(t, os.Args[0], free[i],
			"0.0.0.0:8815", free[i], "0.0.0.0:9090", free[2+i], published("server1"), free[0], published("server2"), free[1],
			"s3:7070", free[4], "http://jaeger:4318", jaeger.URL, "/cache", t.TempDir()))
	}

	const trace, span = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+trace+"-"+span+"-01")
	target := tickets.Target{Table: "clips"}
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"n": 5}, {"n": 6}, {"n": 7}, {"n": 8}]`))
	require.NoError(t, err)
	batches, err := array.NewRecordReader(schema, []arrow.RecordBatch{batch})
	require.NoError(t, err)
	staged, err := dial(t, free[0]).Put(ctx, tickets.Put{Target: target, Write: tickets.Write{Mode: engine.Append}, Stage: true}, batches)
	require.NoError(t, err)
	_, err = flight.Do(ctx, dial(t, free[1]), tickets.Commit{Target: target, Uploads: []string{staged.Upload}})
	require.NoError(t, err)

	var values []int64
	for i, endpoint := range plan(t, free[0], `{"table": "clips", "partitions": 2}`) {
		require.Equal(t, "grpc://"+free[i], endpoint.Location[0].Uri)
		read, err := tickets.Parse[tickets.Read](endpoint.Ticket.Ticket)
		require.NoError(t, err)
		part, err := dial(t, endpoint.Location[0].Uri).Read(ctx, read)
		require.NoError(t, err)
		for part.Next() {
			values = append(values, part.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
		}
		require.NoError(t, part.Err())
		require.Contains(t, get(t, "http://"+free[2+i]+"/metrics"), `grebe_returned_rows_total{method="DoGet"} 2`)
	}
	require.Equal(t, []int64{5, 6, 7, 8}, values)

	for _, stop := range stops {
		stop() // It sends the last spans.
	}
	traces.mu.Lock()
	defer traces.mu.Unlock()
	paths := slices.Compact(slices.Sorted(slices.Values(traces.paths(trace, span, ""))))
	require.Subset(t, paths, []string{"DoPut append > store.create > HTTP PUT", "DoAction commit > store.create > HTTP PUT", "DoGet > store.read > HTTP GET"})
	require.NotContains(t, string(traces.raw), s3.Environment["ROOT_SECRET_ACCESS_KEY"])
	require.NotContains(t, string(traces.raw), "Signature")
}

func dial(t *testing.T, address string) *flight.Client {
	client, err := flight.Dial(address, flight.ClientOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func plan(t *testing.T, address, command string) []*arrowflight.FlightEndpoint {
	client, err := arrowflight.NewClientWithMiddleware(address, nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer client.Close()
	info, err := client.GetFlightInfo(t.Context(), &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: []byte(command)})
	require.NoError(t, err)
	return info.Endpoint
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}
