package machine

import (
	"maps"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/sim/internal/isa"
)

// The simulator cannot time a GPU, so it counts what would take one's time.

// EngineBytes implements [simhook.Control].
func (m *Machine) EngineBytes() map[simhook.Engine]uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.engineBytes)
}

func (e *sdmaEngine) countBytes(n uint64) {
	m := e.vm.p.m
	m.count.CopiedBytes += n
	if m.engineBytes == nil {
		m.engineBytes = make(map[simhook.Engine]uint64)
	}
	m.engineBytes[e.copyEngine()] += n
}

// copyEngine returns the engine of an SDMA queue.
func (q *queue) copyEngine() simhook.Engine {
	return simhook.Engine{GPU: q.vm.gpu.index, Number: int(q.sdmaSlot.engine)}
}

// countsFetches reports whether reads of a buffer cross PCIe, and are to be counted.
func (v *vm) countsFetches(b *buffer) bool {
	if !v.p.m.knobs.CountFetches || b == nil || v.gpu.APU {
		return false
	}
	if !b.local() {
		return true
	}
	hive := v.gpu.Properties["hive_id"]
	return b.home() != v.gpu && (hive == 0 || hive != b.home().Properties["hive_id"])
}

// countPacket counts what the command processor reads for the current packet: the
// packet, a kernel's descriptor, and each signal once, however long it polls.
func (e *aqlEngine) countPacket() {
	v, p := e.vm, &e.packet
	if !v.p.m.knobs.CountFetches {
		return
	}
	lines := []uint64{e.slotAddress(e.read), p.signal()}
	switch {
	case p.kind() == typeDispatch:
		lines = append(lines, p.kernelObject())
	case p.kind() != typeVendor:
		for i := range dependencies {
			lines = append(lines, p.dependency(i))
		}
	case p.format() == formatBarrierValue:
		lines = append(lines, p.dependency(0))
	}
	for _, addr := range lines {
		if v.countsFetches(v.bufferAt(addr)) {
			v.p.m.count.ProcessorFetches += cacheLine
		}
	}
}

// countFetch counts the lines of an access. One that the GPU caches crosses the bus
// once in a dispatch, and any other each time. Code comes a page at a time, once.
func (k *kernelRun) countFetch(b *buffer, s span, access isa.Access) {
	v := k.queue.vm
	if access == isa.Write || !v.countsFetches(b) {
		return
	}
	if k.fetched == nil {
		k.fetched = make(map[uint64]bool)
	}
	cached := access == isa.Fetch || v.cacheable(b)
	for line := s.start &^ (cacheLine - 1); line < s.end; line += cacheLine {
		if !k.fetched[line] {
			v.p.m.count.KernelFetches += cacheLine
		}
		if cached {
			k.fetched[line] = true
		}
	}
}
