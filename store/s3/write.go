package s3

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

// tokenKey names the metadata that holds an object's token.
const tokenKey = "grebe-token"

// unsigned spares a body its SHA-256, which the SDK computes on plain HTTP. Every
// byte that Grebe stores is under a checksum of its own.
var unsigned = sdk.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)

// ifFree returns the two ways to require a free key, of which a service knows one.
func (b *Backend) ifFree() (ifNoneMatch *string, option func(*sdk.Options)) {
	if b.oss {
		return nil, sdk.WithAPIOptions(smithyhttp.SetHeaderValue("x-oss-forbid-overwrite", "true"))
	}
	return new("*"), sdk.WithAPIOptions()
}

// Put implements [remote.Backend].
func (b *Backend) Put(ctx context.Context, key, token string, data []byte) error {
	in := &sdk.PutObjectInput{Bucket: b.bucket, Key: &key, Body: bytes.NewReader(data)}
	condition := sdk.WithAPIOptions()
	if token != "" {
		in.Metadata = map[string]string{tokenKey: token}
		in.IfNoneMatch, condition = b.ifFree()
	}
	_, err := b.client.PutObject(ctx, in, unsigned, condition)
	return translate(err)
}

// Begin implements [remote.Backend].
func (b *Backend) Begin(ctx context.Context, key, token string) (remote.Upload, error) {
	out, err := b.client.CreateMultipartUpload(ctx, &sdk.CreateMultipartUploadInput{
		Bucket: b.bucket, Key: &key, Metadata: map[string]string{tokenKey: token},
	})
	if err != nil {
		return nil, translate(err)
	}
	if out.UploadId == nil {
		return nil, fmt.Errorf("%w: an upload was given no id", store.ErrUnavailable)
	}
	return &upload{backend: b, key: &key, id: out.UploadId}, nil
}

type upload struct {
	backend *Backend
	key, id *string

	mu    sync.Mutex
	parts []types.CompletedPart
}

func (u *upload) Part(ctx context.Context, index int, data []byte) error {
	number := new(int32(index + 1))
	out, err := u.backend.client.UploadPart(ctx, &sdk.UploadPartInput{
		Bucket: u.backend.bucket, Key: u.key, UploadId: u.id, PartNumber: number, Body: bytes.NewReader(data),
	}, unsigned)
	if err != nil {
		return translate(err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for len(u.parts) <= index {
		u.parts = append(u.parts, types.CompletedPart{})
	}
	u.parts[index] = types.CompletedPart{PartNumber: number, ETag: out.ETag}
	return nil
}

func (u *upload) Complete(ctx context.Context) error {
	ifNoneMatch, condition := u.backend.ifFree()
	out, err := u.backend.client.CompleteMultipartUpload(ctx, &sdk.CompleteMultipartUploadInput{
		Bucket: u.backend.bucket, Key: u.key, UploadId: u.id, IfNoneMatch: ifNoneMatch,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	}, condition)
	if err == nil && out.ETag == nil {
		// The 200 is sent before the work is done. Only the body tells of success.
		return fmt.Errorf("%w: an upload's completion was not confirmed", store.ErrUnavailable)
	}
	return translate(err)
}

func (u *upload) Abort(ctx context.Context) error {
	_, err := u.backend.client.AbortMultipartUpload(ctx, &sdk.AbortMultipartUploadInput{
		Bucket: u.backend.bucket, Key: u.key, UploadId: u.id,
	})
	return translate(err)
}
