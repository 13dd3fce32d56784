package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"time"
)

const (
	host         = "127.0.0.1"
	startTimeout = time.Minute
	startTries   = 3
)

// start runs a server, and returns its URL.
func start(server tool, args func(host, port string) []string) (url string, stop func(), err error) {
	program, err := server.install()
	if err != nil {
		return "", nil, err
	}
	// Another process can take a port between our finding it free and the server's start.
	for range startTries {
		var port string
		if port, err = freePort(); err != nil {
			continue
		}
		if stop, err = launch(exec.Command(program, args(host, port)...), host+":"+port); err == nil {
			return "http://" + host + ":" + port, stop, nil
		}
	}
	return "", nil, err
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		return "", err
	}
	defer l.Close()
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, err
}

// launch returns once the command listens at an address.
func launch(cmd *exec.Cmd, address string) (stop func(), err error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	// A bare environment configures no exporter, webhook or cloud credentials.
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true", "OTEL_SDK_DISABLED=true"}
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	stop = func() {
		_ = cmd.Process.Kill()
		<-exited
	}
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		select {
		case <-exited:
			return nil, fmt.Errorf("%s exited:\n%s", cmd.Path, &output)
		case <-time.After(10 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return stop, nil
		}
	}
	stop()
	return nil, errors.New(cmd.Path + " never listened:\n" + output.String())
}
