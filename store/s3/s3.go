// Package s3 is the backend for Amazon S3 and for services that speak its protocol.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

// Config names a bucket. What it leaves empty comes from the SDK's usual sources,
// as credentials always do.
type Config struct {
	Bucket, Endpoint, Region string
	// PathStyle puts the bucket in the path, not the host name. Nil means so for
	// any endpoint but Amazon's and Alibaba's.
	PathStyle *bool
	// OSS states write conditions as Alibaba OSS needs them. Its endpoints imply it.
	OSS bool
	// Transport, if set, wraps the transport of every request to the bucket.
	Transport func(http.RoundTripper) http.RoundTripper
}

// A Backend implements [remote.Backend].
type Backend struct {
	client    *sdk.Client
	bucket    *string
	oss       bool
	links     *links
	transport http.RoundTripper
	pool      *http.Transport
}

// New returns a bucket's backend. It sends no request.
func New(ctx context.Context, c Config) (*Backend, error) {
	shared, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	b := &Backend{bucket: &c.Bucket, pool: remote.NewTransport()}
	if client, ok := shared.HTTPClient.(*awshttp.BuildableClient); ok {
		if secure := client.GetTransport().TLSClientConfig; secure != nil {
			b.pool.TLSClientConfig.RootCAs = secure.RootCAs // From AWS_CA_BUNDLE.
		}
	}
	if b.transport = b.pool; c.Transport != nil {
		b.transport = c.Transport(b.pool)
	}
	b.client = sdk.NewFromConfig(shared, func(o *sdk.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		host := hostOf(aws.ToString(o.BaseEndpoint))
		alibaba := strings.HasSuffix(host, ".aliyuncs.com")
		b.oss = c.OSS || alibaba
		o.UsePathStyle = host != "" && !alibaba && !strings.HasSuffix(host, ".amazonaws.com")
		if c.PathStyle != nil {
			o.UsePathStyle = *c.PathStyle
		}
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.Credentials = &credentials{provider: o.Credentials}
		o.HTTPClient = sender{b.transport}
		// The store retries, and must know when it did.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		// Several compatible services reject the checksums that the SDK adds by default.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		// Asking leave to send a body costs a round trip.
		o.ContinueHeaderThresholdBytes = -1
	})
	if endpoint, err := url.Parse(aws.ToString(b.client.Options().BaseEndpoint)); err != nil || endpoint.User != nil || endpoint.RawQuery != "" {
		// The SDK's errors would quote it.
		return nil, errors.New("the S3 endpoint must be a plain URL, with no password or query")
	}
	b.links = newLinks(b.client, c.Bucket)
	return b, nil
}

func hostOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// String tells the bucket from those of the same name elsewhere.
func (b *Backend) String() string {
	return "s3 " + aws.ToString(b.client.Options().BaseEndpoint) + " " + *b.bucket
}

// Close implements [remote.Backend].
func (b *Backend) Close() error {
	b.pool.CloseIdleConnections()
	return nil
}

// A sender follows no redirect, which would carry a signature to another host.
type sender struct{ http.RoundTripper }

func (s sender) Do(r *http.Request) (*http.Response, error) { return s.RoundTrip(r) }

// The provider's own error is left out: it can quote a credential process's output.
var errNoCredentials = fmt.Errorf("%w: found no AWS credentials in the environment, a profile or a role", store.ErrDenied)

// Credentials that were found before are only being renewed, which is worth a retry.
var errNotRenewed = fmt.Errorf("%w: the AWS credentials could not be renewed", store.ErrUnavailable)

type credentials struct {
	provider aws.CredentialsProvider
	found    atomic.Bool
}

func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	for attempt := 0; c.provider != nil && attempt < 2; attempt++ {
		if found, err := c.provider.Retrieve(ctx); err == nil {
			c.found.Store(true)
			return found, nil
		}
	}
	if c.found.Load() {
		return aws.Credentials{}, errNotRenewed
	}
	return aws.Credentials{}, errNoCredentials
}

// Token implements [remote.Backend].
func (b *Backend) Token(ctx context.Context, key string) (string, error) {
	out, err := b.client.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: b.bucket, Key: &key})
	if err != nil {
		return "", translate(err)
	}
	return out.Metadata[tokenKey], nil
}

// List implements [remote.Backend].
func (b *Backend) List(ctx context.Context, prefix, page string) ([]store.Entry, string, error) {
	in := &sdk.ListObjectsV2Input{Bucket: b.bucket, Prefix: &prefix, Delimiter: new("/")}
	if page != "" {
		in.ContinuationToken = &page
	}
	out, err := b.client.ListObjectsV2(ctx, in)
	if err != nil {
		return nil, "", translate(err)
	}
	var entries []store.Entry
	for _, p := range out.CommonPrefixes {
		entries = append(entries, store.Entry{Name: aws.ToString(p.Prefix), Dir: true})
	}
	for _, o := range out.Contents {
		entries = append(entries, store.Entry{Name: aws.ToString(o.Key), Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)})
	}
	if !aws.ToBool(out.IsTruncated) {
		return entries, "", nil
	}
	next := aws.ToString(out.NextContinuationToken)
	if next == "" || next == page {
		return nil, "", errors.New("the store cut a listing short without saying where it goes on")
	}
	return entries, next, nil
}

// Delete implements [remote.Backend].
func (b *Backend) Delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: b.bucket, Key: &key})
	return translate(err)
}
