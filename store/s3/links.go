package s3

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/maypok86/otter/v2"
)

const (
	maxLinks = 4096
	// A link is used for linkUse, and valid for longer in case the clocks differ.
	linkUse      = 4 * time.Minute
	linkValidity = 15 * time.Minute
	// expiryMargin is how long before its credentials end a link is given up.
	expiryMargin = 10 * time.Second
)

// links holds a presigned request for each object being read. The range is not
// signed, so one signature serves all the requests of a take.
type links struct {
	signer      *sdk.PresignClient
	credentials aws.CredentialsProvider
	bucket      string
	byKey       *otter.Cache[string, *link]
}

type link struct {
	mu      sync.Mutex // held while signing, so that a wave signs once
	request *http.Request
	until   time.Time
}

func newLinks(client *sdk.Client, bucket string) *links {
	return &links{
		signer:      sdk.NewPresignClient(client, sdk.WithPresignExpires(linkValidity)),
		credentials: client.Options().Credentials,
		bucket:      bucket,
		byKey:       otter.Must(&otter.Options[string, *link]{MaximumSize: maxLinks}),
	}
}

// request returns a signed GET whose headers the caller may add to.
func (l *links) request(ctx context.Context, key string) (*http.Request, error) {
	found, _ := l.byKey.ComputeIfAbsent(key, func() (*link, bool) { return new(link), false })
	found.mu.Lock()
	var err error
	if !time.Now().Before(found.until) {
		found.request, found.until, err = l.sign(ctx, key)
	}
	signed := found.request
	found.mu.Unlock()
	if err != nil {
		return nil, err
	}
	request := signed.WithContext(ctx)
	request.Header = maps.Clone(signed.Header)
	return request, nil
}

func (l *links) drop(key string) { l.byKey.Invalidate(key) }

func (l *links) sign(ctx context.Context, key string) (*http.Request, time.Time, error) {
	current, err := l.credentials.Retrieve(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	until := time.Now().Add(linkUse)
	if end := current.Expires.Add(-expiryMargin); current.CanExpire && end.Before(until) {
		until = end
	}
	signed, err := l.signer.PresignGetObject(ctx, &sdk.GetObjectInput{Bucket: &l.bucket, Key: &key})
	if err != nil {
		return nil, time.Time{}, translate(err)
	}
	request, err := http.NewRequest(http.MethodGet, signed.URL, nil)
	if err != nil {
		return nil, time.Time{}, errors.New("the endpoint and the object's name make no valid URL")
	}
	maps.Copy(request.Header, signed.SignedHeader)
	request.Header.Del("Host")
	return request, until, nil
}
