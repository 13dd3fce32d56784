package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A tool is a server's main package at a fixed version.
type tool struct{ pkg, version string }

var (
	versitygw = tool{"github.com/versity/versitygw/cmd/versitygw", "v1.8.0"}
	fakeGCS   = tool{"github.com/fsouza/fake-gcs-server", "v1.56.1"}
)

// install returns the path of the tool's program, building it if need be.
func (t tool) install() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	name := path.Base(t.pkg)
	dir := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), ".tools", name+"-"+t.version)
	program := filepath.Join(dir, name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}

	// The tests of several packages run at once, and one build is enough.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}

	// Building elsewhere keeps an interrupted build from passing for a whole one.
	staging := filepath.Join(dir, "staging")
	defer os.RemoveAll(staging)
	build := exec.Command("go", "install", t.pkg+"@"+t.version)
	build.Env = append(os.Environ(), "GOBIN="+staging, "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing %s: %w\n%s", name, err, output)
	}
	return program, os.Rename(filepath.Join(staging, name), program)
}
