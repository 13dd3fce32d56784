package flight

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// sharedHeader offers a Linux memfd for a read's result, as "PID FD NAME". Passing
// a few megabytes through a socket takes several times as long as finding them.
const sharedHeader = "grebe-shared-memory"

// sharedMemory opens the memory that the client offers, or returns nil. The name
// must match, so that a client whose PIDs are another namespace's harms no one.
func (c *call) sharedMemory() *os.File {
	if !c.ShareMemory {
		return nil
	}
	offers := metadata.ValueFromIncomingContext(c.ctx, sharedHeader)
	client, _ := peer.FromContext(c.ctx)
	if _, local := client.LocalAddr.(*net.UnixAddr); len(offers) != 1 || !local {
		return nil
	}
	var pid, fd uint32
	var name string
	if _, err := fmt.Sscan(offers[0], &pid, &fd, &name); err != nil {
		return nil
	}
	isOffered := func(path string) bool {
		target, _ := os.Readlink(path)
		return target == "/memfd:grebe-"+name+" (deleted)"
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
	if !isOffered(path) {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil
	}
	if !isOffered(fmt.Sprintf("/proc/self/fd/%d", file.Fd())) { // The client may have closed it meanwhile.
		file.Close()
		return nil
	}
	return file
}

// sendShared writes batches to the start of a file as an IPC stream. The call
// itself carries only the schema, and then the stream's length as metadata.
func (c *call) sendShared(file *os.File, batches array.RecordReader, out *sender) error {
	buffered := bufio.NewWriterSize(file, 8<<10)
	stream := ipc.NewWriter(buffered, ipc.WithSchema(batches.Schema()))
	for batches.Next() {
		c.outcome.Rows += batches.RecordBatch().NumRows()
		if err := stream.Write(batches.RecordBatch()); err != nil {
			return err
		}
	}
	for _, step := range []func() error{batches.Err, stream.Close, buffered.Flush, out.finish} {
		if err := step(); err != nil {
			return err
		}
	}
	length, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	c.outcome.Bytes += length
	return c.SendMsg(&flight.FlightData{AppMetadata: strconv.AppendInt(nil, length, 10)})
}
