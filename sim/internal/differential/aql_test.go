//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
)

// AQL packet types, and the formats of the vendor's.
const (
	vendorPacket   = 0
	dispatchPacket = 2
	barrierPacket  = 3

	indirectFormat = 1
)

// aql states the facts of a packet.
func (w *witness) aql(q *queueState, packet []byte) {
	gpu, header := q.Args.GPUID, le.Uint16(packet)
	var story string
	afterLaunch := q.afterLaunch
	q.afterLaunch = false
	switch kind := packet[0]; {
	case kind == dispatchPacket:
		story = w.dispatch(q, packet, afterLaunch)
	case kind == barrierPacket:
		w.fields("barrier", barrierLayout, packet)
		story = fmt.Sprintf("barrier %04x", header)
		for dependency := range slices.Chunk(packet[8:48], 8) {
			if le.Uint64(dependency) != 0 {
				story += " wait"
			}
		}
	case kind == vendorPacket && packet[2] == indirectFormat:
		w.fields("indirect packet", indirectLayout, packet)
		w.role("indirect buffer", le.Uint64(packet[8:]))
		story = "indirect"
	default:
		story = fmt.Sprintf("packet %08x", le.Uint32(packet))
	}
	if signal := le.Uint64(packet[56:]); signal != 0 {
		story += " signal"
		if w.scene != "" {
			w.signal("completion signal", gpu, signal)
		}
	}
	w.narrate(fmt.Sprint("AQL on GPU ", w.device(gpu)), story)
}

func (w *witness) signal(role string, gpu uint32, addr uint64) {
	signal := w.read(gpu, addr, signalLayout.size())
	w.role(role, addr)
	w.fields(role, signalLayout, signal)
	w.state(role+" has event_id", le.Uint32(signal[24:]) != 0)
	if mailbox := le.Uint64(signal[16:]); mailbox != 0 {
		page, _ := w.view.BufferAt(mailbox)
		w.role("event page", mailbox)
		w.state("event page size", page.Size)
		w.state(role+" mailbox is its event's", mailbox-page.Addr == 8*uint64(le.Uint32(signal[24:])))
	}
}

// dispatch states all about the launch of one of the job's kernels, and returns
// its name. Each runtime also has kernels of its own.
func (w *witness) dispatch(q *queueState, packet []byte, afterLaunch bool) string {
	gpu, object, kernargs := q.Args.GPUID, le.Uint64(packet[32:]), le.Uint64(packet[40:])
	descriptor := w.read(gpu, object, descriptorSize)
	i := slices.IndexFunc(w.object.kernels, func(k kernel) bool { return bytes.Equal(k.descriptor, descriptor) })
	if i < 0 {
		return w.ownKernel(packet)
	}
	k := w.object.kernels[i]
	w.launches++
	prefix := fmt.Sprintf("launch %d of %s:", w.launches, k.name)
	w.narrate("order", k.name)
	if q.afterLaunch = true; afterLaunch {
		w.state(prefix+" header after another launch", fmt.Sprintf("%04x", le.Uint16(packet)))
	} else {
		w.state(prefix+" header after a copy or a wait", fmt.Sprintf("%04x", le.Uint16(packet)))
	}
	w.fields(prefix+" packet", dispatchLayout, packet)

	args := w.read(gpu, kernargs, layout(k.args).size())
	w.fields(prefix+" argument", k.args, args)
	w.role("kernel arguments", kernargs)
	w.state("kernel arguments are aligned to 128", kernargs%128 == 0)
	for _, a := range k.args {
		if a.address {
			w.used(le.Uint64(args[a.offset:]))
		}
	}

	w.queue("AQL", q.Args)
	queue := w.read(gpu, descriptorOf(q.Args), queueLayout.size())
	w.fields("amd_queue_t", queueLayout, queue)
	w.signal("queue_inactive_signal", gpu, le.Uint64(queue[192:]))
	w.fields(prefix+" scratch", scratchLayout, queue)
	if base := le.Uint64(queue[160:]); base != 0 {
		const addressMask = 1<<48 - 1
		w.role("scratch", base)
		w.state("scratch descriptor points at its memory", le.Uint64(queue[144:])&addressMask == base)
	}

	// Later, kernels may have written to variables.
	if w.launches == 1 {
		w.image(gpu, object-k.offset)
	}
	return k.name
}

// ownKernel states the shape of a runtime's copy or fill kernel, and where it lies.
func (w *witness) ownKernel(packet []byte) string {
	if w.scene == "" {
		return "own kernel"
	}
	groupSize, items := uint32(le.Uint16(packet[4:])), le.Uint32(packet[12:])
	w.narrate("order", fmt.Sprint("own kernel in ", items/groupSize, " groups of ", groupSize))
	w.state("own kernel in "+w.scene+": header", fmt.Sprintf("%04x", le.Uint16(packet)))
	w.role("own kernels", le.Uint64(packet[32:]))
	return "own kernel"
}

// image states a hash of the loaded code, with its pointers made relative again.
func (w *witness) image(gpu uint32, base uint64) {
	image := w.read(gpu, base, int(w.object.imageSize))
	var relocated []int
	for at := 0; at+8 <= len(image); at += 8 {
		if offset := le.Uint64(image[at:]) - base; offset <= w.object.imageSize {
			le.PutUint64(image[at:], offset)
			relocated = append(relocated, at)
		}
	}
	w.role("code", base)
	w.state("image relocations", relocated)
	w.state("image hash", fmt.Sprintf("%.8x", sha256.Sum256(image)))
}
