package kfd

import "errors"

var (
	errNilProcess = errors.New("the process is nil or was not made by Open")
	errNilGPU     = errors.New("the GPU is nil or was not made by Process.Acquire")
	errNilMemory  = errors.New("the memory is nil or was not made by a GPU or a Range")
	errNilRange   = errors.New("the range is nil or was not made by Process.Reserve")
	errNilQueue   = errors.New("the queue is nil or was not made by GPU.NewQueue")
	errNilEvent   = errors.New("the event is nil or was not made by GPU.NewEvent")
)

func (p *Process) isNil() bool { return p == nil || p.k == nil }
func (g *GPU) isNil() bool     { return g == nil || g.p == nil }
func (m *Memory) isNil() bool  { return m == nil || m.p == nil }
func (r *Range) isNil() bool   { return r == nil || r.p == nil }
func (q *Queue) isNil() bool   { return q == nil || q.gpu == nil }
func (e *Event) isNil() bool   { return e == nil || e.p == nil }

// lock is [Process.lock] for a call on a GPU.
func (g *GPU) lock() error {
	if g.isNil() {
		return errNilGPU
	}
	return g.p.lock()
}
