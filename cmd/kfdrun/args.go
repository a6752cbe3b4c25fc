package main

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// An extent is the value of -grid or -block.
type extent [3]int

func (e *extent) String() string { return "" }

func (e *extent) Set(s string) error {
	if !parseTriple((*[3]int)(e), s, 1) {
		return errors.New("want one to three positive numbers, with commas")
	}
	return nil
}

// An offset is the value of -offset.
type offset [3]int

func (o *offset) String() string { return "" }

func (o *offset) Set(s string) error {
	if !parseTriple((*[3]int)(o), s, 0) {
		return errors.New("want one to three numbers that are not negative, with commas")
	}
	return nil
}

// parseTriple reads "X[,Y[,Z]]". A number is at least least, as is one left out.
func parseTriple(triple *[3]int, s string, least int) (ok bool) {
	*triple = [3]int{least, least, least}
	for i, part := range strings.Split(s, ",") {
		n, err := strconv.Atoi(part)
		if err != nil || n < least || i == len(triple) {
			return false
		}
		triple[i] = n
	}
	return true
}

// An argument is one of the kernel's: a buffer if it has a path.
type argument struct {
	text        string // as typed
	path        string
	read, write bool
	local       bool
	size        int    // of a buffer that is not read, or of local memory
	data        []byte // a value, or a buffer's content
	number      any    // the value in a Go type, if a signature could contradict that
}

func parseArgs(texts []string) ([]argument, error) {
	args := make([]argument, len(texts))
	for i, text := range texts {
		a := &args[i]
		if err := a.parse(text); err != nil {
			return nil, fmt.Errorf("argument %q: %w", text, err)
		}
	}
	return args, checkDistinct(args)
}

func (a *argument) parse(text string) (err error) {
	a.text = text
	kind, value, _ := strings.Cut(text, ":")
	switch kind {
	case "in", "inout":
		a.path, a.read, a.write = value, true, kind == "inout"
		if a.path == "" {
			return fmt.Errorf("want %s:PATH", kind)
		}
	case "out":
		i := strings.LastIndexByte(value, ':')
		if a.size, err = strconv.Atoi(value[i+1:]); i < 1 || err != nil || a.size < 0 {
			return errors.New("want out:PATH:BYTES")
		}
		a.path, a.write = value[:i], true
	case "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64":
		bits, _ := strconv.Atoi(kind[1:])
		v, err := parseNumber(kind[0], bits, value)
		if errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("it does not fit in %s", kind)
		} else if err != nil {
			return fmt.Errorf("%q is not a number of type %s", value, kind)
		}
		a.data = binary.LittleEndian.AppendUint64(nil, v)[:bits/8]
		a.number = typed(kind, v)
	case "local":
		if a.size, err = strconv.Atoi(value); err != nil || a.size < 1 {
			return errors.New("want local:BYTES, with a positive number")
		}
		a.local = true
	case "hex":
		if a.data, err = hex.DecodeString(value); err != nil || value == "" {
			return errors.New("want two hex digits for each byte")
		}
	default:
		if strings.HasPrefix(text, "-") {
			return errors.New("flags go before the file")
		}
		return errors.New("want in:, out:, inout:, local:, hex:, or a type such as i32: or f32: before the value")
	}
	return nil
}

// parseNumber returns a number's bits. class is 'i', 'u' or 'f'.
func parseNumber(class byte, bits int, s string) (uint64, error) {
	base := 10 // so that 010 is ten
	if strings.HasPrefix(strings.ToLower(strings.TrimLeft(s, "+-")), "0x") {
		base = 0
	}
	switch class {
	case 'i':
		v, err := strconv.ParseInt(s, base, bits)
		return uint64(v), err
	case 'u':
		return strconv.ParseUint(s, base, bits)
	}
	v, err := strconv.ParseFloat(s, bits)
	if bits == 32 {
		return uint64(math.Float32bits(float32(v))), err
	}
	return math.Float64bits(v), err
}

// typed returns a number that has the size of a float or a double, and else nil.
func typed(kind string, bits uint64) any {
	switch kind {
	case "i32", "u32":
		return int32(bits)
	case "i64", "u64":
		return int64(bits)
	case "f32":
		return math.Float32frombits(uint32(bits))
	case "f64":
		return math.Float64frombits(bits)
	}
	return nil
}
