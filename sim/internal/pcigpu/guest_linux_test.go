package pcigpu_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/pcigpu"
	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
	"github.com/gokfd/gokfd/sim/internal/profile"
	"github.com/gokfd/gokfd/sim/internal/vfiouser"
)

// The tests play a guest's kernel. That the real one agrees with the device is
// for the oracles of kfdvm to show.

var le = binary.LittleEndian

const (
	page     = 4096
	ramSize  = 8 << 20
	vramSize = 8 << 20

	ramBus  = 0x4000_0000
	barBus  = 0x8_0000_0000
	gartVA  = 0x7fff_0000_0000 // all RAM is mapped there
	vramVA  = 0x200_0000_0000
	gartAt  = 0x10000 // the table's offset in VRAM
	heapsAt = 0x20000

	doorbellBAR, registerBAR, configSpace = 2, 5, 7

	patience = 20 * time.Second
)

// A fenced memory lies between two pages that must never change.
type fenced struct {
	whole *vfiouser.Memory
	next  uint64 // the offset of the first free page
}

var fence = bytes.Repeat([]byte{0xfe}, page)

func newFenced(t testing.TB, size uint64) *fenced {
	whole, err := vfiouser.NewMemory(size + 2*page)
	if err != nil {
		t.Fatal(err)
	}
	before, after := whole.Bytes()[:page], whole.Bytes()[page+size:]
	copy(before, fence)
	copy(after, fence)
	t.Cleanup(func() {
		if !bytes.Equal(before, fence) || !bytes.Equal(after, fence) {
			t.Error("the device wrote outside the guest's memory")
		}
		whole.Close()
	})
	return &fenced{whole: whole, next: heapsAt}
}

func (f *fenced) Bytes() []byte            { return f.whole.Bytes()[page : len(f.whole.Bytes())-page] }
func (f *fenced) Zero(offset, size uint64) { f.whole.Zero(page+offset, size) }

func (f *fenced) alloc(pages uint64) block {
	b := block{offset: f.next, data: f.Bytes()[f.next:][:pages*page]}
	f.next += pages * page
	return b
}

// A block is some pages of RAM or of VRAM.
type block struct {
	offset uint64
	data   []byte
}

func (b block) bus() uint64  { return ramBus + b.offset }
func (b block) gart() uint64 { return gartVA + b.offset }
func (b block) vram() uint64 { return vramVA + b.offset }

func (b block) u32(at int) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&b.data[at])) }
func (b block) u64(at int) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&b.data[at])) }

// put stores dwords from a dword's index on.
func (b block) put(index int, values []uint32) {
	for i, v := range values {
		b.u32(4 * (index + i)).Store(v)
	}
}

// words lays out dwords. A uint64 takes two, with the low half first.
func words(values ...any) []uint32 {
	var w []uint32
	for _, v := range values {
		switch v := v.(type) {
		case int:
			w = append(w, uint32(v))
		case uint32:
			w = append(w, v)
		case uint64:
			w = append(w, uint32(v), uint32(v>>32))
		case []uint32:
			w = append(w, v...)
		default:
			panic(v)
		}
	}
	return w
}

func highFirst(addr uint64) []uint32 { return []uint32{uint32(addr >> 32), uint32(addr)} }

// A guest is a machine with one device.
type guest struct {
	t          testing.TB
	chip       *chip.Chip
	device     *pcigpu.Device
	ram, vram  *fenced
	done       chan struct{}
	signals    atomic.Int64
	properties map[string]uint64 // of its topology

	mu         sync.Mutex // guards the two below
	violations []machine.Violation
	messages   []string
}

// plugIn returns a guest that has not touched its device. At the end of the
// test, each violation must have been expected.
func plugIn(t testing.TB, c *chip.Chip, trace int) *guest {
	g := &guest{t: t, chip: c, ram: newFenced(t, ramSize), vram: newFenced(t, vramSize), done: make(chan struct{})}
	m, err := profile.Build(profile.Options{}, c.Target)
	if err != nil {
		t.Fatal(err)
	}
	g.properties = m.GPUs[0].Properties
	g.device, err = pcigpu.New(pcigpu.Config{
		Chip: c, Guest: g, VRAM: g.vram, Visible: vramSize / 2, Trace: trace, Done: g.done,
		OnViolation: func(v machine.Violation) { g.locked(func() { g.violations = append(g.violations, v) }) },
		OnMessage:   func(line string) { g.locked(func() { g.messages = append(g.messages, line) }) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		g.device.Close()
		for _, v := range g.violations {
			t.Errorf("violation %s: %s", v.Name, v.Detail)
		}
	})
	return g
}

func (g *guest) property(name string) uint32 { return uint32(g.properties[name]) }

func (g *guest) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func (g *guest) RAM(addr uint64) []byte {
	if addr-ramBus >= ramSize {
		return nil
	}
	return g.ram.Bytes()[addr-ramBus:]
}

func (g *guest) Interrupt() { g.signals.Add(1) }

// expect takes one violation off the list.
func (g *guest) expect(name, detail string) {
	g.t.Helper()
	matches := func(v machine.Violation) bool { return v.Name == name && strings.Contains(v.Detail, detail) }
	g.await("the violation "+name+": "+detail, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		i := slices.IndexFunc(g.violations, matches)
		if i >= 0 {
			g.violations = slices.Delete(g.violations, i, i+1)
		}
		return i >= 0
	})
}

func (g *guest) await(what string, done func() bool) {
	g.t.Helper()
	for start := time.Now(); !done(); time.Sleep(100 * time.Microsecond) {
		if time.Since(start) > patience {
			g.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (g *guest) read(register uint32) uint32 {
	value := make([]byte, 4)
	g.device.ReadRegion(registerBAR, 4*uint64(register), value)
	return le.Uint32(value)
}

// write sets registers from one on.
func (g *guest) write(register uint32, values ...any) {
	for i, v := range words(values...) {
		g.device.WriteRegion(registerBAR, 4*(uint64(register)+uint64(i)), le.AppendUint32(nil, v))
	}
}

func (g *guest) doorbell(offset uint32, value uint64) {
	g.device.WriteRegion(doorbellBAR, uint64(offset), le.AppendUint64(nil, value))
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func onEachChip(t *testing.T, test func(*testing.T, *kernel)) {
	for _, c := range chip.All {
		t.Run(c.Target, func(t *testing.T) { test(t, boot(plugIn(t, c, 0))) })
	}
}
