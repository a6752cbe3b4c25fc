package capture

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
)

type descriptor struct{ pid, fd int }

// An Assembler joins events into records, and drops the calls on descriptors
// that are not a GPU's.
type Assembler struct {
	lost    uint64
	entered map[uint64]*Event // by thread
	devices map[descriptor]bool
	ready   []*trace.Record
}

// NewAssembler returns an assembler that knows of no device.
func NewAssembler() *Assembler {
	return &Assembler{entered: make(map[uint64]*Event), devices: make(map[descriptor]bool)}
}

// AddDevice takes a descriptor that was open before tracing began.
func (a *Assembler) AddDevice(pid, fd int) { a.devices[descriptor{pid, fd}] = true }

// Next returns the oldest record that is ready, or nil.
func (a *Assembler) Next() *trace.Record {
	if len(a.ready) == 0 {
		return nil
	}
	r := a.ready[0]
	a.ready = a.ready[1:]
	return r
}

// NoteLost takes the number of events lost so far.
func (a *Assembler) NoteLost(total uint64, now time.Duration) {
	if total > a.lost {
		a.ready = append(a.ready, &trace.Record{Call: trace.Lost, Time: now, FD: -1, Lost: total - a.lost})
		a.lost = total
	}
}

// Add takes the next event.
func (a *Assembler) Add(e *Event) {
	a.NoteLost(e.Lost, e.Time)
	if !e.Exit {
		a.entered[e.Thread] = e
		return
	}
	entry := a.entered[e.Thread]
	delete(a.entered, e.Thread)
	if entry != nil && (entry.Call != e.Call || entry.Args != e.Args) {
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
		r.Duration = e.Time - entry.Time
	}
	switch {
	case e.Errno != "":
		r.Errno = e.Errno
	case r.Call == trace.Open:
		r.FD = int(e.Result)
	case r.Call == trace.Mmap:
		r.Addr = e.Result
	}
	if r.Call == trace.Ioctl {
		r.Out, r.ArrayOut = e.Data, e.Array
	}
	a.ready = append(a.ready, r)
}

// record returns what an event says of its call, or nil if that is not ours.
func (a *Assembler) record(e *Event) *trace.Record {
	r := &trace.Record{Time: e.Time, PID: e.PID, TID: e.TID}
	fd := e.fd(0)
	switch e.Call {
	case Open, OpenAt:
		path, _, _ := bytes.Cut(e.Data, []byte{0})
		r.Call, r.Path, r.FD = trace.Open, string(path), -1
		if !IsDevice(r.Path) {
			return nil
		}
		return r
	case Ioctl:
		r.Call, r.Request, r.In, r.ArrayIn = trace.Ioctl, ioctl.Request(e.Args[1]), e.Data, e.Array
		// This finds the descriptors whose opening we did not see. A terminal's
		// requests are in KFD's group too, but have no size.
		if _, known := r.Request.Canonical(); known && r.Request.Size() > 0 {
			a.devices[fd] = true
		}
	case Mmap:
		r.Call, r.Addr, r.Size, r.Offset, fd = trace.Mmap, e.Args[0], e.Args[1], e.Args[5], e.fd(4)
	case Close:
		r.Call = trace.Close
	}
	if r.Call == "" || !a.devices[fd] {
		return nil
	}
	r.FD = fd.fd
	return r
}

// follow updates the set of devices as a call returns. r is its record, or nil.
func (a *Assembler) follow(e *Event, r *trace.Record) {
	if e.Errno != "" {
		return
	}
	result := descriptor{e.PID, int(e.Result)}
	switch e.Call {
	case Open, OpenAt:
		a.devices[result] = r != nil
	case Dup, Fcntl:
		a.devices[result] = a.devices[e.fd(0)]
	case Close:
		delete(a.devices, e.fd(0))
	case CloseRange:
		maps.DeleteFunc(a.devices, func(d descriptor, _ bool) bool {
			return d.pid == e.PID && uint32(e.Args[0]) <= uint32(d.fd) && uint32(d.fd) <= uint32(e.Args[1]) &&
				e.Args[2]&CloseRangeCloexec == 0
		})
	case Exec:
		maps.DeleteFunc(a.devices, func(d descriptor, _ bool) bool { return d.pid == e.PID })
	}
}

// Unfinished returns the calls that have begun and not returned, oldest first.
func (a *Assembler) Unfinished() (records []*trace.Record) {
	for _, e := range slices.SortedFunc(maps.Values(a.entered), func(x, y *Event) int { return cmp.Compare(x.Time, y.Time) }) {
		// After a loss, it may be only the return that is missing.
		if r := a.record(e); r != nil && e.Lost == a.lost {
			r.Unfinished = true
			records = append(records, r)
		}
	}
	return records
}

// Finish makes ready the calls that never returned.
func (a *Assembler) Finish() { a.ready = append(a.ready, a.Unfinished()...) }
