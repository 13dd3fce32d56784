package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
)

const (
	// tokenPrefix lets secret scanners, and our own messages, recognise a token.
	tokenPrefix = "grebe_"
	hashPrefix  = "sha256:"
	// A fast unsalted hash protects only a secret that cannot be guessed, so
	// nothing as short as a password is accepted, whatever the access file says.
	minTokenBytes = 32
	maxTokenBytes = 64 << 10
)

// A digest is looked up in maps. Timing can tell of the digest, but not of a token.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func parseDigest(text string) (d digest, ok bool) {
	text, ok = strings.CutPrefix(text, hashPrefix)
	decoded, err := hex.DecodeString(text)
	copy(d[:], decoded)
	return d, ok && err == nil && len(decoded) == len(d)
}

// NewToken returns a token of 256 random bits, and its hash for the access file.
func NewToken() (token, hash string) {
	var secret [32]byte
	rand.Read(secret[:])
	token = tokenPrefix + hex.EncodeToString(secret[:])
	d := digestOf(token)
	return token, hashPrefix + hex.EncodeToString(d[:])
}

// TokenOf returns the token in an authorization header. With Basic it is the
// password, and the user name means nothing.
func TokenOf(header string) (string, error) {
	scheme, token, _ := strings.Cut(header, " ")
	token = strings.TrimSpace(token)
	if strings.EqualFold(scheme, "Basic") {
		// Go's Flight client leaves the padding out; the others send it.
		pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "="))
		_, password, ok := strings.Cut(string(pair), ":")
		if err != nil || !ok {
			return "", fmt.Errorf("%w: Basic credentials must be USER:TOKEN in base64", ErrUnauthenticated)
		}
		token = password
	} else if !strings.EqualFold(scheme, "Bearer") {
		return "", fmt.Errorf("%w: the authorization header must start with Bearer or Basic", ErrUnauthenticated)
	}
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(token) < minTokenBytes || len(token) > maxTokenBytes || strings.ContainsFunc(token, unprintable) {
		return "", errUnknownToken
	}
	return token, nil
}

var errUnknownToken = fmt.Errorf("%w: the token is unknown or revoked", ErrUnauthenticated)
