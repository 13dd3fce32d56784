package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// resolve reads HOST:PORT or unix:///PATH.
func resolve(address string) (net.Addr, error) {
	if path, ok := strings.CutPrefix(strings.TrimPrefix(address, "grpc+"), "unix://"); ok {
		const longest = 103 // on macOS; Linux allows four more
		switch {
		case !filepath.IsAbs(path):
			return nil, fmt.Errorf("%s needs an absolute path, like unix:///run/grebe.sock", address)
		case len(path) > longest:
			return nil, fmt.Errorf("the socket path %s is longer than the system's limit of %d bytes", path, longest)
		}
		return &net.UnixAddr{Net: "unix", Name: path}, nil
	}
	if address == "" || strings.Contains(address, "://") {
		return nil, fmt.Errorf("cannot listen on %q: give HOST:PORT or unix:///PATH", address)
	}
	return net.ResolveTCPAddr("tcp", address)
}

// private reports whether only this host can reach the address.
func private(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

// listen binds an address. Closing a socket's listener removes its file. It
// changes the umask for a moment, so nothing else may be creating files.
func listen(address net.Addr) (net.Listener, error) {
	if address.Network() == "unix" {
		if err := removeStale(address.String()); err != nil {
			return nil, err
		}
		// A chmod afterwards would leave a moment in which anyone could connect.
		defer syscall.Umask(syscall.Umask(0o177))
	}
	return net.Listen(address.Network(), address.String())
}

// removeStale removes the socket that a killed server left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("cannot listen on %s: it exists, and is not a socket", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err != nil {
		return fmt.Errorf("cannot tell whether the socket %s is in use: %w", path, err)
	}
	conn.Close()
	return fmt.Errorf("cannot listen on %s: a server is answering there", path)
}
