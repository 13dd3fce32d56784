package flight

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/grebe/engine"
	"example.com/grebe/internal/auth"
	"example.com/grebe/internal/errs"
	"example.com/grebe/store"
)

// statusOf turns a handler's error into a gRPC status.
func statusOf(err error) error {
	if err == nil {
		return nil
	}
	code, message := codeOf(err), err.Error()
	if known, ok := status.FromError(err); ok && code == codes.Internal {
		code, message = known.Code(), known.Message()
	}
	// Clients drop a status whose escaped message passes their header limit.
	const limit = 2000
	if len(message) > limit {
		message = message[:limit-400] + " … " + message[len(message)-400:]
	}
	return status.Error(code, strings.ToValidUTF8(message, ""))
}

// codeOf goes by the first kind that matches; an error can wrap several.
func codeOf(err error) codes.Code {
	for _, k := range []struct {
		kind error
		code codes.Code
	}{
		{engine.ErrUnknownOutcome, codes.Unknown},
		{store.ErrUnavailable, codes.Unavailable},
		// The server's credentials are at fault. PERMISSION_DENIED would blame the caller's.
		{store.ErrDenied, codes.FailedPrecondition},
		{store.ErrUnusable, codes.FailedPrecondition},
		{auth.ErrUnauthenticated, codes.Unauthenticated},
		{auth.ErrDenied, codes.PermissionDenied},
		{auth.ErrUnavailable, codes.Unavailable},
		{engine.ErrCorrupt, codes.DataLoss},
		{engine.ErrConflict, codes.Aborted},
		{engine.ErrNotFound, codes.NotFound},
		{engine.ErrExists, codes.AlreadyExists},
		{engine.ErrUnsupported, codes.Unimplemented},
		{engine.ErrInvalid, codes.InvalidArgument},
		{context.Canceled, codes.Canceled},
		{context.DeadlineExceeded, codes.DeadlineExceeded},
		{errs.ErrExhausted, codes.ResourceExhausted},
		{syscall.ENOSPC, codes.ResourceExhausted},
	} {
		if errors.Is(err, k.kind) {
			return k.code
		}
	}
	return codes.Internal
}
