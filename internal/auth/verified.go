package auth

import (
	"sync"
	"time"
)

const maxVerified = 10_000

// verifiedTokens spares each call the checking of a signature, which costs about
// as much as a take. Only valid tokens enter, so strangers cannot flush it.
type verifiedTokens struct {
	mu      sync.RWMutex
	entries map[digest]verifiedToken
}

type verifiedToken struct {
	principal *Principal
	until     time.Time
}

func (v *verifiedTokens) get(d digest) *Principal {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if entry := v.entries[d]; time.Now().Before(entry.until) {
		return entry.principal
	}
	return nil
}

func (v *verifiedTokens) put(d digest, principal *Principal, expiry time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.entries == nil || len(v.entries) >= maxVerified {
		v.entries = map[digest]verifiedToken{} // Each live token then costs one more check.
	}
	v.entries[d] = verifiedToken{principal, time.Now().Add(min(time.Until(expiry), keysLast))}
}
