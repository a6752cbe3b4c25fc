//go:build linux && (amd64 || arm64)

package ebpf

import (
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/internal/rawmem"
)

// parseEvent reads what the kernel sent. Tracing began at the time start.
func parseEvent(b []byte, start uint64) *capture.Event {
	var header [1]eventHeader
	copy(rawmem.Bytes(header[:]), b)
	h := &header[0]
	e := &capture.Event{
		Time: time.Duration(h.time - start), Lost: h.lost, Thread: h.thread, PID: int(h.pid), TID: int(h.tid),
		Call: h.call, Args: h.args,
	}
	if h.pid == 0 { // in a namespace of its own
		e.TID, e.PID = int(uint32(h.thread)), int(h.thread>>32)
	}
	if h.exit != 0 {
		e.Exit, e.Result, e.Errno = true, uint64(h.ret), capture.LinuxErrno(h.ret)
	}
	b = b[unsafe.Sizeof(header):]
	e.Data = append(e.Data, b[:h.dataLen]...)
	e.Array = append(e.Array, b[h.dataLen:][:h.arrayLen]...)
	return e
}
