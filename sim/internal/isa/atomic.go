package isa

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// An atomicOp returns the new value of a location of the type, from its old
// value and the instruction's one or two data.
type atomicOp func(t dataType, old, a, b uint64) uint64

func pick(first bool, a, b uint64) uint64 {
	if first {
		return a
	}
	return b
}

var atomicOps = map[string]atomicOp{
	"swap":    func(_ dataType, _, a, _ uint64) uint64 { return a },
	"cmpswap": func(t dataType, old, a, b uint64) uint64 { return pick(t.equal(old, b), a, old) },
	"cmpst":   func(t dataType, old, a, b uint64) uint64 { return pick(t.equal(old, a), b, old) }, // LDS, before RDNA3
	"add": func(t dataType, old, a, _ uint64) uint64 {
		if t.isFloat() {
			return addFloats(t.float, old, a)
		}
		return old + a
	},
	"pkadd": func(t dataType, old, a, _ uint64) uint64 {
		return addFloats(t.float, old, a) | addFloats(t.float, old>>16, a>>16)<<16
	},
	"sub":     func(_ dataType, old, a, _ uint64) uint64 { return old - a },
	"rsub":    func(_ dataType, old, a, _ uint64) uint64 { return a - old },
	"csub":    func(_ dataType, old, a, _ uint64) uint64 { return old - min(old, a) },
	"condsub": func(_ dataType, old, a, _ uint64) uint64 { return pick(old >= a, old-a, old) },
	"wrap":    func(_ dataType, old, a, b uint64) uint64 { return pick(old >= a, old-a, old+b) },
	"inc":     func(_ dataType, old, a, _ uint64) uint64 { return pick(old >= a, 0, old+1) },
	"dec":     func(_ dataType, old, a, _ uint64) uint64 { return pick(old == 0 || old > a, a, old-1) },
	"min":     func(t dataType, old, a, _ uint64) uint64 { return pick(t.isNaN(old) || t.less(a, old), a, old) },
	"max":     func(t dataType, old, a, _ uint64) uint64 { return pick(t.isNaN(old) || t.less(old, a), a, old) },
	"and":     func(_ dataType, old, a, _ uint64) uint64 { return old & a },
	"or":      func(_ dataType, old, a, _ uint64) uint64 { return old | a },
	"xor":     func(_ dataType, old, a, _ uint64) uint64 { return old ^ a },
	"mskor":   func(_ dataType, old, a, b uint64) uint64 { return old&^a | b },
	"condxchg32": func(_ dataType, old, a, _ uint64) uint64 { // each dword whose top bit is set
		const tops = 1<<63 | 1<<31
		chosen := a & tops >> 31 * (1<<32 - 1)
		return old&^chosen | a&chosen&^tops
	},
}

func addFloats(f fp.Format, a, b uint64) uint64 {
	return f.Round(f.FMA(f.Value(a), 1, f.Value(b), 0, fp.NearestEven), fp.NearestEven)
}

func (t dataType) isNaN(a uint64) bool { return t.isFloat() && a&^t.float.Sign() > t.float.Inf() }

func (t dataType) equal(a, b uint64) bool {
	if t.isFloat() {
		return t.number(a) == t.number(b)
	}
	return a == b
}

// less puts -0 below +0.
func (t dataType) less(a, b uint64) bool {
	switch {
	case t.isFloat():
		return t.number(a) < t.number(b) || a == t.float.Sign() && b == 0
	case t.signed:
		return t.integer(a) < t.integer(b)
	}
	return a < b
}

// An update is one lane's atomic operation.
type update struct {
	op   atomicOp
	typ  dataType
	a, b uint64
	lane int // or NoLane
}

func (u update) size() int { return int(u.typ.bits / 8) }

// apply updates bytes that nobody else is using, and returns their old value.
func (u update) apply(p []byte) (old uint64) {
	le := binary.LittleEndian
	if u.typ.bits == 64 {
		old = le.Uint64(p)
		le.PutUint64(p, u.op(u.typ, old, u.a, u.b))
	} else {
		old = uint64(le.Uint32(p))
		le.PutUint32(p, uint32(u.op(u.typ, old, u.a, u.b)))
	}
	return old
}

// slowAtomics excludes other waves from memory that has no host bytes.
var slowAtomics sync.Mutex

func (w *wave) updateGlobal(addr uint64, u update) uint64 {
	if addr%uint64(u.size()) != 0 {
		panic(apertureViolation)
	}
	if w.Sanitizer != nil {
		w.checkBoundsAt(Atomic, addr, u.size(), u.lane)
		w.checkGlobalAtomic(addr, u)
	}
	host := w.from(addr, Atomic)
	if len(host) < u.size() {
		slowAtomics.Lock()
		defer slowAtomics.Unlock()
		p := w.bounce(u.size())
		w.read(addr, p, Atomic)
		old := u.apply(p)
		w.write(addr, p)
		return old
	}
	for p := unsafe.Pointer(&host[0]); ; {
		if u.typ.bits == 64 {
			if old := atomic.LoadUint64((*uint64)(p)); atomic.CompareAndSwapUint64((*uint64)(p), old, u.op(u.typ, old, u.a, u.b)) {
				return old
			}
		} else if old := atomic.LoadUint32((*uint32)(p)); atomic.CompareAndSwapUint32((*uint32)(p), old, uint32(u.op(u.typ, uint64(old), u.a, u.b))) {
			return uint64(old)
		}
	}
}

func (w *wave) updateLDS(addr uint32, u update) uint64 {
	if w.Sanitizer != nil {
		w.checkLDSAtomic(addr, u)
	}
	return u.apply(w.ldsBytes(addr, u.size(), true))
}

// registers returns the one or two registers of a value, or none if reg is negative.
func (w *wave) registers(reg int, t dataType) (p pair) {
	if reg < 0 {
		return pair{&w.temps.dst[0], &w.temps.dst[1]}
	}
	if p.lo = &w.v[reg]; t.bits == 64 {
		p.hi = &w.v[reg+1]
	}
	return p
}

// atomicOperands names the registers of a vector atomic; -1 for those it lacks.
type atomicOperands struct{ a, b, result int }

// run applies an atomic for each active lane in turn.
func (r atomicOperands) run(w *wave, f *accessForm, apply func(lane int, u update) uint64) {
	t, op := f.typ, atomicOps[f.atomic]
	a, b, result := w.registers(r.a, t), w.registers(r.b, t), w.registers(r.result, t)
	for i := range lanesOf(w.exec()) {
		result.set(t, i, apply(i, update{op, t, a.get(t, i), b.get(t, i), i}))
	}
}
