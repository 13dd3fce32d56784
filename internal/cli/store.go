package cli

import (
	"net/url"
	"strings"

	"example.com/grebe/store/location"
)

// storeOptions say where the tables are, and what to cache of a remote store.
type storeOptions struct {
	location    string
	cache, disk sizeFlag
	diskDir     string
}

func (o *storeOptions) cacheFlags(s settings, memoryDefault string) {
	o.disk = 16 << 30
	s.Var(&o.cache, "store-cache-size", "memory for a remote store's bytes"+memoryDefault)
	s.StringVar(&o.diskDir, "disk-cache-dir", "", "cache a remote store's bytes in this `directory` too")
	s.Var(&o.disk, "disk-cache-size", "the most that the disk cache holds")
}

func (o storeOptions) options() location.Options {
	return location.Options{CacheBytes: int64(o.cache), DiskCacheDir: o.diskDir, DiskCacheBytes: int64(o.disk)}
}

func (o storeOptions) remote() bool {
	return strings.Contains(o.location, "://") && !strings.HasPrefix(o.location, "file://")
}

// String leaves out the parts of a URL that could hold a secret.
func (o storeOptions) String() string {
	if !o.remote() {
		return o.location
	}
	u, err := url.Parse(o.location)
	if err != nil {
		return "the store"
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}
