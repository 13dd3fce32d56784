package proxy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed/proxy"
)

// start returns a proxy to a server that echoes bodies, in chunks if they are long.
func start(t *testing.T, c proxy.Config) (*proxy.Proxy, *atomic.Int64) {
	served := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		served.Add(1)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	p, err := proxy.Start("127.0.0.1:0", server.URL, c)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p, served
}

// post returns a status of zero if there was no reply.
func post(p *proxy.Proxy, body io.Reader) (status int, text string) {
	reply, err := http.Post(p.URL()+"/path?signature=secret", "text/plain", body)
	if err != nil {
		return 0, ""
	}
	defer reply.Body.Close()
	got, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(got)
}

func TestBodiesPassWholeAndAreCounted(t *testing.T) {
	p, _ := start(t, proxy.Config{Log: true})
	var total int64
	for _, size := range []int{0, 5, 1 << 20} {
		sent := strings.Repeat("x", size)
		for _, body := range []io.Reader{strings.NewReader(sent), io.MultiReader(strings.NewReader(sent))} {
			status, text := post(p, body)
			require.Equal(t, http.StatusOK, status)
			require.True(t, text == sent)
			total += int64(size)
		}
	}
	p.Close()
	stats := p.Reset()
	require.Equal(t, []int64{6, total, total}, []int64{stats.Requests, stats.Up, stats.Down})
	require.Len(t, stats.Log, 6)
	require.Equal(t, "/path", stats.Log[0].Path)
	require.Zero(t, p.Stats())
}

func TestFaultsHaveTheirEffects(t *testing.T) {
	type outcome struct {
		status int
		text   string
		served int64
	}
	for fault, want := range map[proxy.Fault]outcome{
		proxy.FailBefore: {503, "", 0},
		proxy.FailAfter:  {500, "", 1},
		proxy.LoseReply:  {0, "", 1},
		proxy.CutBody:    {200, "ab", 1},
		proxy.Delay:      {200, "abcd", 1},
	} {
		p, served := start(t, proxy.Config{Faults: map[proxy.Fault]float64{fault: 1}})
		status, text := post(p, strings.NewReader("abcd"))
		require.Equal(t, want, outcome{status, text, served.Load()})
	}
}

func TestASeedRepeatsItsFaults(t *testing.T) {
	statuses := func(seed uint64) (all [40]int) {
		p, _ := start(t, proxy.Config{Seed: seed, Faults: map[proxy.Fault]float64{proxy.FailBefore: 0.3, proxy.FailAfter: 0.3}})
		for i := range all {
			all[i], _ = post(p, nil)
		}
		return all
	}
	require.Equal(t, statuses(1), statuses(1))
	require.NotEqual(t, statuses(1), statuses(2))
}
