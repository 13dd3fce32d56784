package s3

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

// Fetch implements [remote.Backend]. It bypasses the SDK, whose middleware and
// signing cost more than all the rest of a small request.
func (b *Backend) Fetch(ctx context.Context, key string, offset, length int64) (remote.Body, error) {
	body, err := b.fetch(ctx, key, offset, length)
	if errors.Is(err, store.ErrDenied) {
		// The link may have outlived its credentials.
		b.links.drop(key)
		return b.fetch(ctx, key, offset, length)
	}
	return body, err
}

func (b *Backend) fetch(ctx context.Context, key string, offset, length int64) (remote.Body, error) {
	request, err := b.links.request(ctx, key)
	if err != nil {
		return remote.Body{}, err
	}
	if length != remote.Whole {
		request.Header["Range"] = []string{"bytes=" + strconv.FormatInt(offset, 10) + "-" + strconv.FormatInt(offset+length-1, 10)}
	}
	reply, err := b.transport.RoundTrip(request)
	if err != nil {
		return remote.Body{}, remote.NetworkError(err)
	}
	switch reply.StatusCode {
	case http.StatusOK:
		if reply.ContentLength < 0 || reply.ContentLength > offset || length == remote.Whole {
			return remote.Body{ReadCloser: reply.Body, Size: reply.ContentLength}, nil
		}
		err = store.ErrShort // Some services ignore a range that starts past the end.
	case http.StatusPartialContent:
		if first, size, ok := parseContentRange(reply.Header.Get("Content-Range")); ok {
			return remote.Body{ReadCloser: reply.Body, Offset: first, Size: size}, nil
		}
		err = errors.New("the store sent part of an object without saying which")
	default:
		var refused struct{ Code string }
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 64<<10))
		_ = xml.Unmarshal(text, &refused)
		err = refusal(reply.StatusCode, refused.Code)
	}
	_ = reply.Body.Close()
	return remote.Body{}, err
}

// parseContentRange reads "bytes first-last/size". A size of "*" becomes -1.
func parseContentRange(header string) (first, size int64, ok bool) {
	rest, ok := strings.CutPrefix(header, "bytes ")
	from, rest, _ := strings.Cut(rest, "-")
	_, total, _ := strings.Cut(rest, "/")
	first, err := strconv.ParseInt(from, 10, 64)
	if !ok || err != nil {
		return 0, 0, false
	}
	if total == "*" {
		return first, -1, true
	}
	size, err = strconv.ParseInt(total, 10, 64)
	return first, size, err == nil && first < size
}
