package s3

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"example.com/grebe/store"
	"example.com/grebe/store/remote"
)

// translate turns an error of the SDK into one of the store.
func translate(err error) error {
	if err == nil {
		return nil
	}
	for _, own := range []error{errNoCredentials, errNotRenewed} {
		if errors.Is(err, own) {
			return own
		}
	}
	if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return remote.NetworkError(unsent.Err)
	}
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return err // The SDK would not make the request.
	}
	if refused, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal(reply.HTTPStatusCode(), refused.ErrorCode())
	}
	if reply.HTTPStatusCode() >= http.StatusMultipleChoices {
		return refusal(reply.HTTPStatusCode(), "")
	}
	return fmt.Errorf("%w: a reply was cut short or garbled", store.ErrUnavailable)
}

// refusal goes by the code first, since an error inside a 200 has no telling status.
func refusal(status int, code string) error {
	var kind error
	switch code {
	case "NoSuchBucket":
		return remote.ErrNoBucket
	case "PreconditionFailed", "FileAlreadyExists":
		kind = store.ErrExist
	case "AccessDenied", "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		kind = store.ErrDenied
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "IncompleteBody", "InternalError", "SlowDown":
		kind = store.ErrUnavailable
	case "NoSuchUpload": // It was completed, or lost a conflict, or expired.
		return remote.ErrUploadLost
	case "PermanentRedirect", "MovedPermanently", "AuthorizationHeaderMalformed", "AuthorizationQueryParametersError":
		kind = errors.New("the bucket seems to be in another region: set the region option or AWS_REGION")
	default:
		return remote.StatusError(status, code)
	}
	return fmt.Errorf("%w (%s)", kind, code)
}
