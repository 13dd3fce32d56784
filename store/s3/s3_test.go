package s3

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"example.com/grebe/internal/testbed"
	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

// A mock plays the services and the replies that no server at hand can. It keeps
// only each object's token.
type mock struct {
	oss, versioned bool
	// first, if set, may answer in the mock's place, and reports whether it did.
	first func(http.ResponseWriter, *http.Request) bool

	mu      sync.Mutex
	tokens  map[string]string
	pending map[string]string // the tokens of uploads
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>about %s</Message></Error>", code, testbed.AccessKey)
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.first != nil && m.first(w, r) {
		return
	}
	const tokenHeader = "X-Amz-Meta-" + tokenKey
	token, taken := m.tokens[r.URL.Path]
	inUpload := r.URL.Query().Has("uploadId")
	switch {
	case r.Method == http.MethodHead && taken:
		w.Header().Set(tokenHeader, token)
	case r.Method == http.MethodHead:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	case r.URL.Query().Has("uploads"):
		m.pending[r.URL.Path] = r.Header.Get(tokenHeader)
		fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
	case r.Method == http.MethodPut && inUpload:
		w.Header().Set("ETag", "part")
	case m.oss && r.Header.Get("If-None-Match") != "":
		refuse(w, http.StatusBadRequest, "NotImplemented")
	case taken && m.oss && !m.versioned && r.Header.Get("X-Oss-Forbid-Overwrite") == "true":
		refuse(w, http.StatusConflict, "FileAlreadyExists")
	case taken && r.Header.Get("If-None-Match") == "*":
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case inUpload:
		m.tokens[r.URL.Path] = m.pending[r.URL.Path]
		fmt.Fprint(w, "<CompleteMultipartUploadResult><ETag>whole</ETag></CompleteMultipartUploadResult>")
	default:
		m.tokens[r.URL.Path] = r.Header.Get(tokenHeader)
	}
}

func (m *mock) open(t *testing.T, c Config) *remote.Store {
	testbed.Setenv(t)
	m.tokens, m.pending = map[string]string{}, map[string]string{}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	c.Bucket, c.Endpoint = "bucket", server.URL
	b, err := New(t.Context(), c)
	require.NoError(t, err)
	s, err := remote.New(b, remote.Options{Backoff: time.Microsecond})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

var small, large = []byte("small"), make([]byte, remote.PartSize+1)

func TestOSSHasItsOwnCondition(t *testing.T) {
	s := (&mock{oss: true}).open(t, Config{OSS: true})
	for name, data := range map[string][]byte{"small": small, "large": large} {
		require.NoError(t, store.Put(t.Context(), s, name, data))
		require.ErrorIs(t, store.Put(t.Context(), s, name, data), store.ErrExist)
		require.NoError(t, s.Replace(t.Context(), name, small))
	}
	versioned := (&mock{oss: true, versioned: true}).open(t, Config{OSS: true})
	require.ErrorIs(t, store.Put(t.Context(), versioned, "a", small), remote.ErrUnconditional)
	unannounced := (&mock{oss: true}).open(t, Config{})
	require.ErrorContains(t, store.Put(t.Context(), unannounced, "a", small), "NotImplemented")
}

func TestEndpointsImplyTheirStyle(t *testing.T) {
	testbed.Setenv(t)
	for endpoint, want := range map[string][2]bool{ // OSS, and path style
		"https://oss-cn-hangzhou.aliyuncs.com": {true, false},
		"https://s3.eu-west-1.amazonaws.com":   {false, false},
		"http://localhost:9000":                {false, true},
	} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		b, err := New(t.Context(), Config{Bucket: "bucket"})
		require.NoError(t, err)
		require.Equal(t, want, [2]bool{b.oss, b.client.Options().UsePathStyle}, endpoint)
	}
}

func TestWritesOutlastConflictsAndErrorsInsideA200(t *testing.T) {
	for name, c := range map[string]struct {
		data   []byte
		method string
		status int
		code   string
		times  int
		want   error
	}{
		"a put in conflict":        {small, http.MethodPut, 409, "ConditionalRequestConflict", 2, nil},
		"a completion in conflict": {large, http.MethodPost, 409, "ConditionalRequestConflict", 1, nil},
		"an upload that was ended": {large, http.MethodPost, 404, "NoSuchUpload", 1, store.ErrUnavailable},
		"a passing error in a 200": {large, http.MethodPost, 200, "InternalError", 2, nil},
		"a lasting error in a 200": {large, http.MethodPost, 200, "InternalError", 99, store.ErrUnavailable},
		"a denial in a 200":        {large, http.MethodPost, 200, "AccessDenied", 1, store.ErrDenied},
		"a 200 that says nothing":  {large, http.MethodPost, 200, "", 99, store.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			s := (&mock{first: func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path != "/bucket/a" || r.Method != c.method || r.URL.Query().Has("uploads") || c.times == 0 {
					return false
				}
				if c.times--; c.code != "" {
					refuse(w, c.status, c.code)
				}
				return true
			}}).open(t, Config{})
			require.ErrorIs(t, store.Put(t.Context(), s, "a", c.data), c.want)
			exists, err := s.Exists(t.Context(), "a")
			require.NoError(t, err)
			require.Equal(t, c.want == nil, exists)
		})
	}
}

func TestAServerThatIgnoresRangesIsNotBelieved(t *testing.T) {
	s := (&mock{first: func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, "0123456789")
		return true
	}}).open(t, Config{})
	require.ErrorContains(t, s.Read(t.Context(), "a", []store.Range{{Offset: 3, Buf: make([]byte, 2)}}), "from offset 0")
}

func TestARefusedLinkIsSignedAnew(t *testing.T) {
	requests := 0
	s := (&mock{first: func(w http.ResponseWriter, r *http.Request) bool {
		if requests++; requests == 1 {
			refuse(w, http.StatusBadRequest, "ExpiredToken")
		} else {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader("0123456789"))
		}
		return true
	}}).open(t, Config{})
	buf := make([]byte, 2)
	require.NoError(t, s.Read(t.Context(), "a", []store.Range{{Offset: 3, Buf: buf}}))
	require.Equal(t, "34", string(buf))
}

func TestALinkServesOnlyWhileItsCredentialsLast(t *testing.T) {
	for life, reused := range map[time.Duration]bool{time.Hour: true, expiryMargin: false} {
		provider := awscredentials.StaticCredentialsProvider{Value: aws.Credentials{
			AccessKeyID: "id", SecretAccessKey: "secret", CanExpire: true, Expires: time.Now().Add(life),
		}}
		l := newLinks(sdk.New(sdk.Options{Region: "us-east-1", BaseEndpoint: new("http://localhost"), Credentials: provider}), "bucket")
		first, err := l.request(t.Context(), "a")
		require.NoError(t, err)
		second, err := l.request(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, reused, first.URL == second.URL)
	}
}

func FuzzContentRange(f *testing.F) {
	for _, header := range []string{"bytes 0-9/10", "bytes 5-6/*", "bytes */10", "bytes -1-2/3", "bytes 9-9/3"} {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if first, size, ok := parseContentRange(header); ok {
			require.True(t, first >= 0 && (size == -1 || first < size))
		}
	})
}
