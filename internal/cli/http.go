package cli

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"

	"example.com/grebe/internal/telemetry"
)

// newHTTPServer returns the server of --http. stopping says when to turn unhealthy.
func newHTTPServer(t *telemetry.Telemetry, profiles bool, stopping func() bool, log *slog.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", t.Metrics())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if stopping() {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	if profiles { // but not the command line, which can hold a secret
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}
