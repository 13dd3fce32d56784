package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	replyContinue = "HTTP/1.1 100 Continue\r\n\r\n"
	replyBefore   = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
	replyAfter    = "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n"
)

// relay serves a client's connection until either side's ends.
func (p *Proxy) relay(conn net.Conn) {
	defer conn.Close()
	upstream, err := new(net.Dialer).DialContext(p.ctx, "tcp", p.server)
	if err != nil {
		return
	}
	defer upstream.Close()
	defer context.AfterFunc(p.ctx, func() {
		_ = conn.Close()
		_ = upstream.Close()
	})()
	client, server := newPeer(conn), newPeer(upstream)
	for more := true; more; {
		request, err := client.readHead()
		if err != nil {
			return
		}
		request.length = max(request.length, 0)
		r := Request{Method: request.first, Range: request.byteRange, Up: request.length, Start: time.Now()}
		r.Path, _, _ = strings.Cut(request.second, "?")
		more = p.exchange(client, server, request, &r)
		p.record(&r)
	}
}

// exchange reports whether the connections can carry another request.
func (p *Proxy) exchange(client, server *peer, request head, r *Request) bool {
	if wait := p.decide(r); wait > 0 {
		select {
		case <-time.After(wait):
		case <-p.ctx.Done():
			return false
		}
	}
	if request.expects && !client.say(replyContinue) {
		return false
	}
	var err error
	if r.Fault == FailBefore {
		r.Up, err = client.forward(io.Discard, request)
		return err == nil && client.say(replyBefore)
	}
	r.Up, err = client.forward(server.conn, request)
	sent := err == nil
	if !sent {
		// The server may have refused early, or else must learn that no more is coming.
		_ = server.conn.(*net.TCPConn).CloseWrite()
	}

	reply, err := readReply(server, r)
	if err != nil {
		return false
	}
	more := sent && !request.closes && !reply.closes && (reply.chunked || reply.length >= 0)
	switch r.Fault {
	case FailAfter:
		_, err = server.forward(io.Discard, reply)
		return client.say(replyAfter) && err == nil && more
	case LoseReply:
		return false
	case CutBody:
		reply.chunked, reply.length, more = false, max(reply.length, 0)/2, false
	}
	r.Down, err = server.forward(client.conn, reply)
	return err == nil && more
}

// readReply skips interim replies, and sets the status.
func readReply(server *peer, r *Request) (reply head, err error) {
	for r.Status < http.StatusOK {
		if reply, err = server.readHead(); err != nil {
			return head{}, err
		}
		if r.Status, err = strconv.Atoi(reply.second); err != nil {
			return head{}, err
		}
	}
	if r.Method == http.MethodHead || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified {
		reply.chunked, reply.length = false, 0
	}
	return reply, nil
}
