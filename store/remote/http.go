package remote

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"example.com/grebe/store"
)

// ErrNoBucket reports a location whose bucket does not exist. It is kept apart
// from [store.ErrNotExist], lest a mistyped name look like an empty store.
var ErrNoBucket = fmt.Errorf("%w: the bucket does not exist", store.ErrUnusable)

// NewTransport returns a transport that keeps a connection for every request that
// a Store can have in flight. It speaks HTTP/1.1, since HTTP/2 would put a wave of
// requests on one connection, and so on one of the service's machines.
func NewTransport() *http.Transport {
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 2 * maxRequests,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
		ReadBufferSize:      8 << 10, // A header and a vector in one system call.
		Protocols:           new(http.Protocols),
	}
	t.Protocols.SetHTTP1(true)
	return t
}

// StatusError describes a refusal by its HTTP status and the service's code for
// it. The service's message is left out, since it can quote the signed request.
func StatusError(status int, code string) error {
	detail := fmt.Sprintf("HTTP %d", status)
	if code != "" {
		detail += fmt.Sprintf(" %.64s", code)
	}
	var kind error
	switch status {
	case http.StatusNotFound:
		kind = store.ErrNotExist
	case http.StatusPreconditionFailed:
		kind = store.ErrExist
	case http.StatusRequestedRangeNotSatisfiable:
		kind = store.ErrShort
	case http.StatusUnauthorized, http.StatusForbidden:
		kind = store.ErrDenied
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		kind = store.ErrUnavailable
	default:
		if status < 500 || status == http.StatusNotImplemented {
			return fmt.Errorf("the store refused the request (%s)", detail)
		}
		kind = store.ErrUnavailable
	}
	return fmt.Errorf("%w (%s)", kind, detail)
}

// NetworkError describes a request that got no whole answer, without its URL.
func NetworkError(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return NetworkError(urlErr.Err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return err // Trying again would not help.
	}
	// The cause is only quoted: a request's own deadline must not pass for the caller's.
	return fmt.Errorf("%w: %s", store.ErrUnavailable, err.Error())
}
