// Bucket serves a directory's subdirectories as S3 buckets on loopback, with 20 ms
// added to each request. It prints its endpoint and the environment that clients
// need, then answers each line of its input with the traffic since the line before.
// It ends when its input does.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/internal/testbed/proxy"
)

type traffic struct {
	Requests int64 `json:"requests"`
	Bytes    int64 `json:"bytes"`
	// Depth is the longest chain of requests in which each began after the last ended.
	Depth int `json:"depth"`
}

func main() {
	light := flag.Bool("light", false, "serve reads straight from the files, unauthenticated")
	flag.Parse()
	if err := serve(flag.Arg(0), *light); err != nil {
		log.Fatal(err)
	}
}

func serve(root string, light bool) error {
	endpoint, stop, err := testbed.StartS3(root)
	if err != nil {
		return err
	}
	defer stop()
	if light {
		front, err := lighten(root, endpoint)
		if err != nil {
			return err
		}
		defer front.Close()
		endpoint = front.URL
	}
	p, err := proxy.Start("127.0.0.1:0", endpoint, proxy.Config{Latency: 20 * time.Millisecond, Log: true})
	if err != nil {
		return err
	}
	defer p.Close()
	out := json.NewEncoder(os.Stdout)
	err = out.Encode(map[string]any{"endpoint": p.URL(), "env": testbed.Env()})
	for in := bufio.NewScanner(os.Stdin); err == nil && in.Scan(); {
		time.Sleep(10 * time.Millisecond) // A client can have its reply before it is counted.
		stats := p.Reset()
		err = out.Encode(traffic{stats.Requests, stats.Down, depth(stats.Log)})
	}
	return err
}

func depth(requests []proxy.Request) (n int) {
	slices.SortFunc(requests, func(a, b proxy.Request) int { return a.End.Compare(b.End) })
	var last time.Time
	for _, r := range requests {
		// A reply's end is noted a moment after the client has it.
		if r.Start.After(last.Add(-5 * time.Millisecond)) {
			n, last = n+1, r.End
		}
	}
	return n
}

// lighten answers reads of objects itself. versitygw spends several times a client's
// CPU on each, and here, unlike a real store, it does so on the client's cores.
func lighten(root, endpoint string) (*httptest.Server, error) {
	target, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	rest, files := httputil.NewSingleHostReverseProxy(target), http.Dir(root)
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Count(r.URL.Path, "/") > 2 {
			if f, err := files.Open(r.URL.Path); err == nil {
				defer f.Close()
				if info, err := f.Stat(); err == nil && !info.IsDir() {
					w.Header().Set("Content-Type", "application/octet-stream")
					w.Header().Set("ETag", fmt.Sprintf(`"%x"`, info.ModTime().UnixNano()))
					http.ServeContent(w, r, "", info.ModTime(), f)
					return
				}
			}
		}
		rest.ServeHTTP(w, r)
	})), nil
}
