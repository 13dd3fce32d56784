package proxy

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"net"
	"strconv"
	"strings"
)

// bufferSize bounds a line of a head, and lets a small message pass in one write.
const bufferSize = 16 << 10

// A peer is the connection to a client or to the server.
type peer struct {
	conn    net.Conn
	reader  *bufio.Reader
	pending []byte // read, and not yet forwarded
}

// A head is what the proxy needs of a message's first lines.
type head struct {
	first, second string // words: a method and a target, or a version and a status
	byteRange     string
	length        int64 // negative if not stated
	chunked       bool
	closes        bool
	expects       bool
}

func newPeer(conn net.Conn) *peer {
	return &peer{conn: conn, reader: bufio.NewReaderSize(conn, bufferSize)}
}

func (p *peer) say(text string) bool {
	_, err := io.WriteString(p.conn, text)
	return err == nil
}

func (p *peer) readLine() ([]byte, error) {
	line, err := p.reader.ReadSlice('\n')
	p.pending = append(p.pending, line...)
	return bytes.TrimSpace(line), err
}

func (p *peer) readHead() (head, error) {
	p.pending = p.pending[:0]
	line, err := p.readLine()
	h := head{length: -1}
	h.first, h.second, _ = strings.Cut(string(line), " ")
	h.second, _, _ = strings.Cut(h.second, " ")
	for err == nil {
		if line, err = p.readLine(); len(line) == 0 {
			break
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case err != nil:
		case is(name, "content-length"):
			h.length, err = strconv.ParseInt(string(value), 10, 64)
		case is(name, "transfer-encoding"):
			h.chunked = is(value, "chunked")
		case is(name, "connection"):
			h.closes = is(value, "close")
		case is(name, "expect"):
			h.expects = true
		case is(name, "range"):
			h.byteRange = string(value)
		}
	}
	return h, err
}

func is(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

// forward sends on the message whose head was just read, and returns its body's size.
func (p *peer) forward(to io.Writer, h head) (int64, error) {
	switch {
	case h.chunked:
		return p.forwardChunks(to)
	case h.length < 0:
		return p.forwardBytes(to, math.MaxInt64)
	default:
		return p.forwardBytes(to, h.length)
	}
}

// forwardBytes sends what is pending and n bytes more. Those that are not yet
// buffered go from socket to socket, which the kernel can do without a copy.
func (p *peer) forwardBytes(to io.Writer, n int64) (int64, error) {
	buffered, _ := p.reader.Peek(int(min(n, int64(p.reader.Buffered()))))
	p.pending = append(p.pending, buffered...)
	_, _ = p.reader.Discard(len(buffered))
	_, err := to.Write(p.pending)
	p.pending = p.pending[:0]
	done := int64(len(buffered))
	if err != nil || done == n {
		return done, err
	}
	rest, err := io.CopyN(to, p.conn, n-done)
	return done + rest, err
}

func (p *peer) forwardChunks(to io.Writer) (total int64, err error) {
	for {
		line, err := p.readLine()
		if err != nil {
			return total, err
		}
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(digits), 16, 63)
		if err != nil {
			return total, err
		}
		n, err := p.forwardBytes(to, int64(size))
		total += n
		// An empty line ends a chunk, or the trailers after the last.
		for err == nil && len(line) > 0 {
			line, err = p.readLine()
		}
		if err != nil {
			return total, err
		}
		if size == 0 {
			_, err = p.forwardBytes(to, 0)
			return total, err
		}
	}
}
