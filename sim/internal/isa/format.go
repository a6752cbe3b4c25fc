package isa

import (
	"math"
	"slices"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// A bufferFormat is how a formatted access sees an element. The zero value is no format.
type bufferFormat struct {
	widths channelWidths
	number numberFormat
}

// channelWidths holds the bits of each channel, from the lowest. AMD's names
// list them the other way.
type channelWidths [4]uint8

// A numberFormat says what a channel's bits stand for. The values are GFX9's.
type numberFormat uint8

const (
	unorm numberFormat = iota
	snorm
	uscaled
	sscaled
	unsignedInteger
	signedInteger
	_
	floating
)

// dataFormats is indexed by GFX9's number. RDNA keeps the order.
var dataFormats = [16]channelWidths{
	{}, {8}, {16}, {8, 8}, {32}, {16, 16}, {11, 11, 10}, {10, 11, 11}, {2, 10, 10, 10}, {10, 10, 10, 2},
	{8, 8, 8, 8}, {32, 32}, {16, 16, 16, 16}, {32, 32, 32}, {32, 32, 32, 32},
}

// bufferFormats returns a family's formats by number.
func bufferFormats(family asm.Family) *[128]bufferFormat {
	var all [128]bufferFormat
	next := 1
	for data, widths := range dataFormats {
		for number := range floating + 1 {
			f := bufferFormat{widths, number}
			switch {
			case !f.exists(family):
			case family == asm.GFX9:
				all[int(number)<<4|data] = f
			default: // RDNA numbers those that exist
				all[next] = f
				next++
			}
		}
	}
	return &all
}

func (f bufferFormat) exists(family asm.Family) bool {
	switch {
	case f.widths[0] == 0, f.number == floating-1:
		return false
	case f.number == floating:
		return f.widths[0] >= 16 || f.hasSmallFloats()
	case f.widths[0] == 32:
		return f.isInteger() || family == asm.GFX9
	case family < asm.GFX11:
		return true
	case f.widths[0] == 2:
		return f.number != uscaled && f.number != sscaled
	}
	return !f.hasSmallFloats()
}

func (f bufferFormat) hasSmallFloats() bool { return f.widths[1] == 11 }

func (f bufferFormat) isInteger() bool {
	return f.number == unsignedInteger || f.number == signedInteger
}

func (f bufferFormat) channels() int {
	if n := slices.Index(f.widths[:], 0); n >= 0 {
		return n
	}
	return len(f.widths)
}

// size returns the bytes of an element.
func (f bufferFormat) size() int {
	return (int(f.widths[0]) + int(f.widths[1]) + int(f.widths[2]) + int(f.widths[3])) / 8
}

// one returns what the selector "1" gives.
func (f bufferFormat) one() uint32 {
	if f.isInteger() {
		return 1
	}
	return math.Float32bits(1)
}

// integerType returns the type of an integer of the format's sign.
func (f bufferFormat) integerType(bits uint8) dataType {
	return dataType{bits: bits, signed: f.number == snorm || f.number == sscaled || f.number == signedInteger}
}

// smallFloat returns the format of a float channel. Only one of 16 bits has a sign.
func smallFloat(bits uint8) fp.Format { return fp.Format{Exp: 5, Frac: min(uint(bits)-5, 10)} }

// unpack converts an element's channels to singles or 32-bit integers.
func (f bufferFormat) unpack(element [4]uint32) (channels [4]uint32) {
	pos := 0
	for n, bits := range f.widths[:f.channels()] {
		channels[n] = f.decode(field(element[pos/32], pos%32, int(bits)), bits)
		pos += int(bits)
	}
	return channels
}

func (f bufferFormat) decode(x uint32, bits uint8) uint32 {
	t := f.integerType(bits)
	n := t.integer(uint64(x))
	value := float64(n)
	switch {
	case bits == 32, f.isInteger():
		return uint32(n)
	case f.number == floating:
		value = smallFloat(bits).Value(uint64(x))
	case f.number == unorm, f.number == snorm:
		_, most := t.limits()
		value = max(value/float64(most), -1)
	}
	return math.Float32bits(float32(value))
}

// pack is the reverse of unpack.
func (f bufferFormat) pack(channels [4]uint32) (element [4]uint32) {
	pos := 0
	for n, bits := range f.widths[:f.channels()] {
		element[pos/32] |= field(f.encode(channels[n], bits), 0, int(bits)) << (pos % 32)
		pos += int(bits)
	}
	return element
}

// encode saturates. Floats round toward zero, and the scaled formats are
// stored as if they were the normalised ones.
func (f bufferFormat) encode(x uint32, bits uint8) uint32 {
	t, value := f.integerType(bits), float64(asFloat(x))
	switch {
	case bits == 32:
		return x
	case f.isInteger():
		return uint32(t.saturate(f.integerType(32).integer(uint64(x))))
	case f.number == floating && bits < 16 && value < 0:
		return 0
	case f.number == floating:
		return uint32(smallFloat(bits).Round(value, fp.TowardZero))
	case bits == 2 && t.signed: // the one case in which a tie goes away from zero
		value = math.Round(value)
	}
	return uint32(t.truncate(t.normalize(value)))
}

// narrow converts a channel for a d16 load.
func (f bufferFormat) narrow(x uint32) uint32 {
	switch {
	case f.isInteger():
		return uint32(uint16(f.integerType(16).saturate(f.integerType(32).integer(uint64(x)))))
	case f.widths[0] == 32:
		return uint32(fp.Half.Round(float64(asFloat(x)), fp.TowardZero))
	}
	return uint32(fp.Half.Round(float64(asFloat(x)), fp.NearestEven))
}

// widen converts the low half of x for a d16 store.
func (f bufferFormat) widen(x uint32) uint32 {
	if f.isInteger() {
		return uint32(f.integerType(16).integer(uint64(x)))
	}
	return math.Float32bits(float32(fp.Half.Value(uint64(uint16(x)))))
}
