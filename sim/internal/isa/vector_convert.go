package isa

import (
	"math"
	"strconv"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

func defineConversionOps() {
	defineConversions()
	definePackingConversions()
	for name, f := range byteFormats {
		defineByteFloats(name, f)
	}
}

func defineConversions() {
	types := map[string]dataType{"u16": b16, "i16": i16, "u32": b32, "i32": i32, "f16": f16, "bf16": bf16, "f32": f32, "f64": f64}
	for to, dst := range types {
		for from, src := range types {
			if dst.isFloat() || src.isFloat() {
				define("v_cvt_"+to+"_"+from, onNumbers(func(_ *alu, a, _, _ float64) float64 { return a }), dst, src)
			}
		}
	}
	unary := func(name string, dst, src dataType, f func(float64) float64) {
		define(name, onNumbers(func(_ *alu, a, _, _ float64) float64 { return f(a) }), dst, src)
	}
	unary("v_cvt_floor_i32_f32", i32, f32, math.Floor)
	unary("v_cvt_nearest_i32_f32", i32, f32, func(a float64) float64 { return math.Floor(a + 0.5) })
	unary("v_cvt_off_f32_i4", f32, b32, func(a float64) float64 { return float64(int8(uint32(a)<<4)) / 256 })
	unary("v_cvt_norm_i16_f16", i16, f16, i16.normalize)
	unary("v_cvt_norm_u16_f16", b16, f16, b16.normalize)
	for n := range 4 {
		unary("v_cvt_f32_ubyte"+strconv.Itoa(n), f32, b32, func(a float64) float64 { return float64(uint8(uint32(a) >> (8 * n))) })
	}
	define("v_cvt_pk_u8_f32", onBits(func(_ *alu, a, n, old uint64) uint64 {
		return insert(old, dataType{bits: 8}.truncate(math.RoundToEven(f32.number(a))), 8, uint8(n&3))
	}), b32, f32, b32, b32)
	define("v_cvt_pkaccum_u8_f32", vectorOps["v_cvt_pk_u8_f32"].kernel, b32, f32, b32, b32).updates = true
	for name, t := range map[string]dataType{"v_cvt_sr_f16_f32": f16, "v_cvt_sr_bf16_f32": bf16} {
		define(name, onBits(func(_ *alu, a, random, _ uint64) uint64 {
			return t.float.Round(t.float.Perturb(f32.number(a), uint32(random)), fp.TowardZero)
		}), t, f32, b32)
	}
}

// normalize maps [0, 1], or [-1, 1] if the type is signed, onto its range.
func (t dataType) normalize(a float64) float64 {
	_, hi := t.limits()
	return math.RoundToEven(max(a, -1) * float64(hi))
}

// insert replaces the nth part of old, counting parts of the given bits.
func insert(old, x uint64, bits, n uint8) uint64 {
	mask := uint64(1)<<bits - 1
	return old&^(mask<<(bits*n)) | x&mask<<(bits*n)
}

// definePackingConversions defines those that put two results in one register.
func definePackingConversions() {
	pack := func(name string, src dataType, f func(x *alu, a float64) uint64) {
		define(name, onBits(func(x *alu, a, b, _ uint64) uint64 { return f(x, src.number(a)) | f(x, src.number(b))<<16 }), b32, src, src)
	}
	half := func(x *alu, bits uint64) uint64 {
		if x.flushes(f16, keepResults) {
			return fp.Half.Flush(bits)
		}
		return bits
	}
	pack("v_cvt_pk_rtz_f16_f32", f32, func(x *alu, a float64) uint64 { return half(x, fp.Half.Round(a, fp.TowardZero)) })
	pack("v_cvt_pk_f16_f32", f32, func(x *alu, a float64) uint64 { return half(x, x.round(fp.Half, a)) })
	pack("v_cvt_pk_bf16_f32", f32, func(_ *alu, a float64) uint64 { return fp.BFloat16.Round(a, fp.NearestEven) })
	for to, t := range map[string]dataType{"i16": i16, "u16": b16} {
		normalized := func(_ *alu, a float64) uint64 { return t.truncate(t.normalize(a)) }
		pack("v_cvt_pk_"+to+"_f32", f32, func(_ *alu, a float64) uint64 { return t.truncate(a) })
		pack("v_cvt_pk_norm_"+to+"_f32", f32, normalized)
		pack("v_cvt_pk_norm_"+to+"_f16", f16, normalized)
	}
	define("v_pack_b32_f16", func(x *alu) { x.each2(func(a, b uint32) uint32 { return a&0xffff | b<<16 }) }, b32, f16, f16)
}

var byteFormats = map[string]fp.Format{"fp8": fp.E4M3, "bf8": fp.E5M2}

func (x *alu) byteFormat(f fp.Format) fp.Byte {
	return fp.Byte{Format: f, FNUZ: x.set.Name == "gfx942"}
}

func (x *alu) roundToByte(f fp.Format, a float64, r fp.Rounding) uint64 {
	return uint64(x.byteFormat(f).Round(a, r, x.mode&modeHalfSaturates != 0))
}

// defineByteFloats defines the operations on an 8-bit format. CDNA selects
// their source's part with SDWA, and RDNA4 with op_sel.
func defineByteFloats(name string, f fp.Format) {
	widen := func(x *alu, b uint64) uint64 { return fp.Single.Round(x.byteFormat(f).Value(uint8(b)), fp.NearestEven) }
	define("v_cvt_f32_"+name, onBits(func(x *alu, a, _, _ uint64) uint64 {
		if sel := x.inst.OpSel; x.set.Family != asm.GFX9 {
			a >>= 16*(sel&1) + 8*(sel>>1&1)
		}
		return widen(x, a)
	}), f32, b32)
	define("v_cvt_pk_f32_"+name, onBits(func(x *alu, a, _, _ uint64) uint64 { return widen(x, a) | widen(x, a>>8)<<32 }), b64, b16)
	define("v_cvt_pk_"+name+"_f32", onBits(func(x *alu, a, b, _ uint64) uint64 {
		return x.roundToByte(f, f32.number(a), fp.NearestEven) | x.roundToByte(f, f32.number(b), fp.NearestEven)<<8
	}), b16, f32, f32)
	define("v_cvt_sr_"+name+"_f32", onBits(func(x *alu, a, random, old uint64) uint64 {
		return insert(old, x.roundToByte(f, f.Perturb(f32.number(a), uint32(random)), fp.TowardZero), 8, x.inst.OpSel>>2)
	}), b32, f32, b32, b32).updates = true
	for other, g := range byteFormats {
		define("v_dot4_f32_"+name+"_"+other, onBits(func(x *alu, a, b, c uint64) uint64 {
			sum := f32.number(c)
			for pos := 0; pos < 32; pos += 8 {
				sum += x.byteFormat(f).Value(uint8(a>>pos)) * x.byteFormat(g).Value(uint8(b>>pos))
			}
			return fp.Single.Round(sum, fp.NearestEven)
		}), f32, b32, b32, f32)
	}
}
