//go:build linux && (amd64 || arm64)

package supervisor

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/seccomp"
)

// serve answers a thread's ioctl, as the machine's fault has it.
func (d *device) serve(ctx context.Context, thread int, req ioctl.Request, arg []byte) error {
	p := d.process
	sound := func(arg []byte) error { return p.Ioctl(ctx, d.file, req, arg) }
	switch {
	case p.disowned:
		return unix.EBADF
	case p.s.fault.Ioctl == nil:
		return sound(arg)
	}
	return p.s.fault.Ioctl(simfault.Call{
		Request: req, Arg: arg, Process: p, OtherThread: thread != p.opener,
		Serve: sound, Kill: func() { p.Kill() }, Ended: p.s.ended.Done(),
	})
}

// breakMmap lets the machine's fault answer an mmap, and reports whether it did.
func (d *device) breakMmap(call *seccomp.Call) bool {
	const doorbellsSize = 8192
	answer := d.process.s.fault.Mmap
	if answer == nil {
		return false
	}
	addr, size := call.Args[0], call.Args[1]
	answered, err := answer("/"+d.name == ioctl.KFDPath && size == doorbellsSize)
	switch {
	case answered && err != nil:
		call.Return(errnoOf(err))
	case answered:
		call.ReturnValue(int64(addr))
	}
	return answered
}

// exit frees what an ended process held, if the machine's fault lets it.
func (p *process) exit() {
	fault := p.s.fault
	if fault.NoExitCleanup {
		return // it stays until the machine closes
	}
	p.Exit()
	if fault.Exit != nil {
		fault.Exit(p)
	}
}
