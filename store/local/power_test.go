package local

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"example.com/grebe/engine"
	"example.com/grebe/store"
)

// A disk knows what has been synced: only that is sure to survive a power cut.
type disk struct {
	t    *testing.T
	root string

	mu      sync.Mutex
	files   []syncedFile
	entries map[string][]os.FileInfo // by directory
	// cuts are what would survive at each step, and how many commits were acknowledged by then.
	cuts         []cut
	acknowledged int
}

type syncedFile struct {
	info os.FileInfo
	data []byte
}

type cut struct {
	objects      map[string][]byte
	acknowledged int
}

func (d *disk) sync(f *os.File) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A disk may also write a directory back unasked, ahead of its files' contents.
	d.note(list)
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		d.entries[f.Name()] = list(f.Name())
	} else {
		// A second name keeps the file's identity from being reused.
		err = os.Link(f.Name(), filepath.Join(d.t.TempDir(), "pin"))
		data, unread := os.ReadFile(f.Name())
		d.files, err = append(d.files, syncedFile{info, data}), errors.Join(err, unread)
	}
	d.note(d.synced)
	return err
}

func (d *disk) synced(dir string) []os.FileInfo { return d.entries[dir] }

func list(dir string) (infos []os.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && e.Name() != tempDir {
			infos = append(infos, info)
		}
	}
	return infos
}

// note records a cut in which directories have the given entries. A file that was
// never synced is empty.
func (d *disk) note(entries func(dir string) []os.FileInfo) {
	objects := map[string][]byte{}
	var walk func(dir string)
	walk = func(dir string) {
		for _, info := range entries(filepath.Join(d.root, dir)) {
			name := filepath.Join(dir, info.Name())
			if info.IsDir() {
				walk(name)
			} else if i := slices.IndexFunc(d.files, func(f syncedFile) bool { return os.SameFile(f.info, info) }); i >= 0 {
				objects[name] = d.files[i].data
			} else {
				objects[name] = nil
			}
		}
	}
	walk("")
	d.cuts = append(d.cuts, cut{objects, d.acknowledged})
}

func (d *disk) acknowledge() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.acknowledged++
	d.note(d.synced)
}

func TestAPowerCutAtAnyStepLeavesAWholeVersion(t *testing.T) {
	const commits = 3
	d := &disk{t: t, root: t.TempDir(), entries: map[string][]os.FileInfo{}}
	s := open(t, filepath.Join(d.root, "new", "store"))
	s.sync = d.sync
	for i := range commits {
		_, err := clips(t, s).Write(t.Context(), clip(t, i), engine.WriteOptions{Mode: engine.Append, PrimaryKey: []string{"id"}})
		require.NoError(t, err)
		d.acknowledge()
	}
	require.Greater(t, len(d.cuts), 10*commits)
	for step, c := range d.cuts {
		root := t.TempDir()
		for name, data := range c.objects {
			require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o777))
			require.NoError(t, os.WriteFile(filepath.Join(root, name), data, 0o666))
		}
		survived := wholeRows(t, clips(t, open(t, filepath.Join(root, "new", "store"))))
		require.Contains(t, []int{c.acknowledged, c.acknowledged + 1}, survived, "step %d left %v", step, slices.Sorted(maps.Keys(c.objects)))
	}
}

func TestAFailedSyncIsNeverASuccess(t *testing.T) {
	s, broken := open(t, t.TempDir()), errors.New("the disk is gone")
	require.NoError(t, store.Put(t.Context(), s, "dir/first", nil))
	for _, ofDirectory := range []bool{false, true} {
		s.sync = func(f *os.File) error {
			if info, err := f.Stat(); err != nil || info.IsDir() != ofDirectory {
				return err
			}
			return broken
		}
		err := store.Put(t.Context(), s, "dir/second", []byte("data"))
		require.ErrorIs(t, err, broken)
		require.Equal(t, ofDirectory, errors.Is(err, store.ErrNotDurable))
		visible, err := s.Exists(t.Context(), "dir/second")
		require.NoError(t, err)
		require.Equal(t, ofDirectory, visible)
	}
}

func open(t *testing.T, root string) *Store {
	s, err := Open(root)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func clips(t *testing.T, s *Store) *engine.Table {
	table, err := engine.Open(s, engine.Options{}).Table("clips")
	require.NoError(t, err)
	return table
}

// clip returns a row that takes a file in each of two groups.
func clip(t *testing.T, id int) array.RecordReader {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "embedding", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)},
	}, nil)
	row := strings.NewReader(fmt.Sprintf(`{"id": %d, "embedding": [1, 2]}`, id))
	r := array.NewJSONReader(row, schema)
	t.Cleanup(r.Release)
	return r
}

// wholeRows returns the table's rows, having checked every byte of it.
func wholeRows(t *testing.T, table *engine.Table) int {
	latest, err := table.Latest(t.Context())
	if errors.Is(err, engine.ErrNotFound) {
		return 0
	}
	require.NoError(t, err)
	report, err := table.Verify(t.Context())
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	return int(latest.Rows())
}
