//go:build linux && (amd64 || arm64)

package ebpf

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
)

// An event is the start or the end of a system call.
type event struct {
	eventHeader
	data, array []byte // nil if empty or unreadable
}

func parseEvent(b []byte) *event {
	var h [1]eventHeader
	copy(rawmem.Bytes(h[:]), b)
	e := &event{eventHeader: h[0]}
	b = b[unsafe.Sizeof(h):]
	e.data = append(e.data, b[:e.dataLen]...)
	e.array = append(e.array, b[e.dataLen:][:e.arrayLen]...)
	if e.pid == 0 { // in a namespace of its own
		e.tid, e.pid = uint32(e.thread), uint32(e.thread>>32)
	}
	return e
}

type descriptor struct {
	pid uint32
	fd  int
}

// An assembler joins events into records, and drops the calls on descriptors
// that are not a GPU's.
type assembler struct {
	start   uint64
	lost    uint64
	entered map[uint64]*event // by thread
	devices map[descriptor]bool
	ready   []*trace.Record
}

func isDevice(path string) bool {
	return path == ioctl.KFDPath || strings.HasPrefix(path, "/dev/dri/renderD")
}

// noteLost takes the number of events lost so far.
func (a *assembler) noteLost(total, now uint64) {
	if total > a.lost {
		a.ready = append(a.ready, &trace.Record{Call: trace.Lost, Time: time.Duration(now - a.start), FD: -1, Lost: total - a.lost})
		a.lost = total
	}
}

func (a *assembler) add(e *event) {
	a.noteLost(e.lost, e.time)
	if e.exit == 0 {
		a.entered[e.thread] = e
		return
	}
	entry := a.entered[e.thread]
	delete(a.entered, e.thread)
	if entry != nil && (entry.call != e.call || entry.args != e.args) {
		entry = nil // of another call, whose exit was lost
	}
	r := a.record(cmp.Or(entry, e))
	a.follow(e, r)
	if r == nil {
		return
	}
	if entry == nil {
		r.In, r.ArrayIn = nil, nil
	} else {
		r.Duration = time.Duration(e.time - entry.time)
	}
	switch {
	case e.failed():
		r.Errno = recorder.ErrnoName(unix.Errno(-e.ret))
	case r.Call == trace.Open:
		r.FD = int(e.ret)
	case r.Call == trace.Mmap:
		r.Addr = uint64(e.ret)
	}
	if r.Call == trace.Ioctl {
		r.Out, r.ArrayOut = e.data, e.array
	}
	a.ready = append(a.ready, r)
}

func (e *event) failed() bool {
	const maxErrno = 4095
	return -maxErrno <= e.ret && e.ret < 0
}

func (e *event) fd(arg int) descriptor { return descriptor{e.pid, int(int32(e.args[arg]))} }

// record returns what an event says of its call, or nil if that is not ours.
func (a *assembler) record(e *event) *trace.Record {
	r := &trace.Record{Time: time.Duration(e.time - a.start), PID: int(e.pid), TID: int(e.tid)}
	fd := e.fd(0)
	switch e.call {
	case callOpen, callOpenAt:
		path, _, _ := bytes.Cut(e.data, []byte{0})
		if r.Call, r.Path, r.FD = trace.Open, string(path), -1; isDevice(r.Path) {
			return r
		}
		return nil
	case callIoctl:
		r.Call, r.Request, r.In, r.ArrayIn = trace.Ioctl, ioctl.Request(e.args[1]), e.data, e.array
		// This finds the descriptors whose opening we did not see. A terminal's
		// requests are in KFD's group too, but have no size.
		if _, known := r.Request.Canonical(); known && r.Request.Size() > 0 {
			a.devices[fd] = true
		}
	case callMmap:
		r.Call, r.Addr, r.Size, r.Offset, fd = trace.Mmap, e.args[0], e.args[1], e.args[5], e.fd(4)
	case callClose:
		r.Call = trace.Close
	}
	if r.FD = fd.fd; r.Call == "" || !a.devices[fd] {
		return nil
	}
	return r
}

// follow updates the set of devices as a call returns. r is its record, or nil.
func (a *assembler) follow(e *event, r *trace.Record) {
	if e.failed() {
		return
	}
	result := descriptor{e.pid, int(e.ret)}
	switch e.call {
	case callOpen, callOpenAt:
		a.devices[result] = r != nil
	case callDup, callFcntl:
		a.devices[result] = a.devices[e.fd(0)]
	case callClose:
		delete(a.devices, e.fd(0))
	case callCloseRange:
		maps.DeleteFunc(a.devices, func(d descriptor, _ bool) bool {
			return d.pid == e.pid && uint32(e.args[0]) <= uint32(d.fd) && uint32(d.fd) <= uint32(e.args[1]) &&
				e.args[2]&unix.CLOSE_RANGE_CLOEXEC == 0
		})
	case callExec:
		maps.DeleteFunc(a.devices, func(d descriptor, _ bool) bool { return d.pid == e.pid })
	}
}

// finish adds the calls that never returned.
func (a *assembler) finish() {
	for _, e := range slices.SortedFunc(maps.Values(a.entered), func(x, y *event) int { return cmp.Compare(x.time, y.time) }) {
		// After a loss, it may be only the return that is missing.
		if r := a.record(e); r != nil && e.lost == a.lost {
			r.Unfinished = true
			a.ready = append(a.ready, r)
		}
	}
}
