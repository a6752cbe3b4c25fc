package isa

import (
	"strconv"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// An accessForm is what the name of a memory instruction says. The families
// spell the same things differently, but with the same parts.
type accessForm struct {
	load, store bool
	atomic      string // a key of atomicOps

	typ      dataType // of an atomic, or of a load or store of under 4 bytes
	size     int      // in bytes
	half     bool     // the data is 16 bits of a register,
	high     bool     // and those are the upper ones
	twice    bool     // LDS: at two addresses,
	stride64 bool     // whose offsets count 64 elements each
	byLane   bool     // the address comes from the lane's number
	toLDS    bool
	src2     bool // LDS: the datum is in LDS too
}

var accessSpellings = strings.NewReplacer(
	"ubyte", "u8", "sbyte", "i8", "byte", "b8", "ushort", "u16", "sshort", "i16", "short", "b16",
	"dwordx16", "b512", "dwordx8", "b256", "dwordx4", "b128", "dwordx3", "b96", "dwordx2", "b64", "dword", "b32",
	"2st64", "_2addr_stride64", "read2_", "read_2addr_", "write2_", "write_2addr_", "xchg2_", "xchg_2addr_",
	"sub_clamp", "csub", "cond_sub", "condsub", "pk_add", "pkadd",
	"smin", "min_signed", "smax", "max_signed", "umin", "min", "umax", "max",
	"fmin", "min_float", "fmax", "max_float", "fcmpswap", "cmpswap_float",
)

// parseAccess reads a name. It fails on any part that it does not know.
func parseAccess(name string) (f accessForm, ok bool) {
	f.typ, f.size = b32, 4
	isFloat := false
	for _, part := range strings.Split(accessSpellings.Replace(name), "_")[1:] {
		switch part {
		case "atomic", "buffer", "rtn", "num":
		case "load", "read":
			f.load = true
		case "store", "write":
			f.store = true
		case "wrxchg", "storexchg":
			f.atomic = "swap"
		case "cmpstore":
			f.atomic = "cmpswap"
		case "d16":
			f.half = true
		case "hi":
			f.high = true
		case "2addr":
			f.twice = true
		case "stride64":
			f.stride64 = true
		case "addtid":
			f.byLane = true
		case "lds":
			f.toLDS = true
		case "src2":
			f.src2 = true
		case "x2":
			f.typ.bits, f.size = 64, 8
		case "signed":
			f.typ.signed = true
		case "float":
			isFloat = true
		case "f16":
			f.typ = f16x2
		case "bf16":
			f.typ = bf16x2
		default:
			if atomicOps[part] != nil {
				f.atomic = part
				break
			}
			n, err := strconv.Atoi(part[1:])
			if err != nil || !strings.Contains("biuf", part[:1]) {
				return f, false
			}
			f.typ, f.size, isFloat = dataType{bits: uint8(min(n, 64)), signed: part[0] == 'i'}, n/8, part[0] == 'f'
		}
	}
	if isFloat {
		f.typ = map[int]dataType{4: f32, 8: f64}[f.size]
	}
	return f, f.load || f.store || f.atomic != ""
}

func (c *core) accessForm(in *asm.Inst) accessForm {
	f, ok := parseAccess(in.Name)
	switch {
	case !ok:
		panic(c.unimplemented(""))
	case in.GDS:
		panic(c.unimplemented("the global data share"))
	}
	f.toLDS = f.toLDS || in.ToLDS
	return f
}

// A mover carries out a transfer for the active lanes, at the addresses that
// its instruction gives.
type mover func(w *wave, t transfer)

// compileTransfer compiles a load into, or a store from, the registers that start at reg.
func (c *core) compileTransfer(f accessForm, reg int, move mover) step {
	if f.size >= 4 || f.store && !f.high || !f.half && !f.typ.signed {
		end := reg + max(f.size/4, 1)
		return func(w *wave) { move(w, transfer{f.size, f.store, w.v[reg:end]}) }
	}
	if f.store {
		highHalf := &reshaping{right: 16}
		return func(w *wave) {
			tmp := w.temps.dst[:1]
			reshape(&tmp[0], &w.v[reg], highHalf, w.lanes)
			move(w, transfer{f.size, true, tmp})
		}
	}
	var part partRule
	if f.half {
		part = c.loadedHalf(f.high)
	}
	extend := f.extension()
	return func(w *wave) {
		tmp := w.temps.dst[:1]
		move(w, transfer{f.size, false, tmp})
		reshape(&tmp[0], &tmp[0], extend, w.lanes)
		part.write(&w.v[reg], &tmp[0], w.exec())
	}
}

// extension returns what makes a dword of a smaller datum.
func (f *accessForm) extension() *reshaping {
	unused := 32 - 8*uint32(min(f.size, 4))
	return &reshaping{left: unused, right: unused, sext: f.typ.signed}
}

// loadedHalf returns how a load writes 16 bits of a register. With ECC the
// hardware can only write all of one.
func (c *core) loadedHalf(high bool) partRule {
	part := partRule{16 * uint8(bit(high)), 16, restKeep}
	if c.SRAMECC && c.set.Family == asm.GFX9 {
		part.rest = restZero
	}
	return part
}

// compileLoadToLDS compiles a load whose lanes land side by side in LDS, from
// the address in m0. Three dwords take the room of four.
func (c *core) compileLoadToLDS(f accessForm, offset int32, move mover) step {
	size, addrBits, extend := max(f.size, 4), 16, f.extension()
	if c.set.Name == "gfx950" {
		addrBits = 18
	}
	places := laneOffsets
	if size > 4 {
		reshape(&places, &places, &reshaping{left: 2}, len(places))
	}
	return func(w *wave) {
		data := w.temps.data[:size/4]
		move(w, transfer{f.size, false, data})
		reshape(&data[0], &data[0], extend, w.lanes)
		w.moveLDS(transfer{size, true, data}, &places, field(w.s[asm.M0], 0, addrBits)+uint32(offset), w.exec())
	}
}
