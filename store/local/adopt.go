package local

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
)

// Adopt implements [store.Store].
func (s *Store) Adopt(_ context.Context, name string) (int64, error) {
	path, err := s.path(name)
	if err != nil {
		return 0, err
	}
	s.handles.forget(path)
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrNotExist
	}
	// Its writer need not have synced it, or any directory on the way to it.
	for ; err == nil && len(path) >= len(s.root); path = filepath.Dir(path) {
		if err = s.syncDir(path); path == s.root {
			break
		}
	}
	if err != nil {
		return 0, describe(name, err)
	}
	return info.Size(), nil
}
