package machine

import (
	"syscall"

	"github.com/gokfd/gokfd/internal/simnote"
)

// maxFile bounds a code object's file, whose size comes from the client.
const maxFile = 1 << 30

// Listener returns what takes the notes of the process's runtime, or nil unless the
// machine sanitizes.
func (d *Local) Listener() simnote.Listener {
	if !d.p.m.cfg.Sanitize {
		return nil
	}
	return func(n *simnote.Note) {
		d.p.m.mu.Lock()
		defer d.p.m.mu.Unlock()
		_ = d.p.takeNote(bytesOf(n)) // a listener has no errors
	}
}

// takeNote serves [simnote.Request].
func (p *Process) takeNote(arg []byte) error {
	var n struct { // a simnote.Note, whose pointer may be another process's
		kind                     simnote.Kind
		addr, size, data, length uint64
	}
	copy(bytesOf(&n), arg)
	node := p.byAddress.at(n.addr)
	if node == nil || n.size > node.end-n.addr || n.length > maxFile {
		return syscall.EINVAL
	}
	data := make([]byte, n.length)
	if err := p.copyIn(n.data, data); err != nil {
		return err
	}
	switch b := node.value; {
	case n.kind == simnote.BufferNote:
		b.tenant = &tenant{span: spanOf(n.addr, n.size), noun: "buffer", history: string(data)}
	case n.kind == simnote.FreeNote && b.tenant != nil:
		b.tenant.history += "\n" + string(data)
		b.tenant.freed, b.tenant.queued = true, p.writePointers()
	case n.kind == simnote.CodeNote:
		if b.codeFiles == nil {
			b.codeFiles = make(map[uint64][]byte)
		}
		b.codeFiles[n.addr] = data
	default:
		return syscall.EINVAL
	}
	return nil
}

// writePointers returns how far each queue has been filled.
func (p *Process) writePointers() map[*queue]uint64 {
	pointers := make(map[*queue]uint64)
	for _, q := range p.queues.items {
		pointers[q], _ = q.vm.load64(q.Args.WritePointerAddress) // without one it runs nothing
	}
	return pointers
}
