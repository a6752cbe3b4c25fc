package asm

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/internal/isa/asm/llvmmc"
)

// The interpreter's tests keep what llvm-mc made of their instructions.
func TestDecodeAgreesWithRecordedLLVM(t *testing.T) {
	for line := range strings.Lines(string(testenv.Testdata(t, "isa/encodings.txt"))) {
		f := strings.Split(strings.TrimSpace(line), "\t")
		processor, _, wave64 := strings.Cut(f[0], "/")
		set, err := ForTarget(processor)
		if err != nil {
			t.Fatal(err)
		}
		code, _ := hex.DecodeString(f[2])
		words := make([]uint32, len(code)/4)
		if _, err := binary.Decode(code, binary.LittleEndian, words); err != nil {
			t.Fatal(err)
		}
		if notCompute.MatchString(f[3]) {
			continue
		}
		if d := disagreement(set, wave64 || set.Family == GFX9, words, llvmmc.Line{Text: f[3], Code: code}); d != "" {
			t.Error(d)
		}
	}
}

func TestForTarget(t *testing.T) {
	for target, want := range map[string]string{
		"gfx90a": "gfx90a", "gfx950": "gfx950", "gfx1036": "gfx1030", "gfx1103": "gfx1100", "gfx1153": "gfx1150", "gfx1201": "gfx1200",
		"gfx90c": "gfx900", "gfx908": "gfx908", "gfx1010": "gfx1010", "gfx1012": "gfx1011", "gfx1154": "gfx1150", "gfx1171": "gfx1170",
		"gfx803": "", "gfx940": "", "gfx1250": "", "gfx110": "", "": "",
	} {
		if set, err := ForTarget(target); (err != nil) != (want == "") || err == nil && set.Name != want {
			t.Errorf("ForTarget(%q) failed with %v, want %q", target, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for n, set := range Sets {
		for w := range slices.Chunk(set.Samples(), 100) {
			code, _ := binary.Append(nil, binary.LittleEndian, w[0])
			f.Add(uint8(n), code)
		}
	}
	f.Fuzz(func(t *testing.T, n uint8, code []byte) {
		set, wave64 := Sets[int(n)%len(Sets)], n >= 128
		in, err := set.Decode(code, wave64)
		if err != nil {
			if errors.Is(err, ErrTruncated) && len(code) >= MaxSize {
				t.Fatalf("%d bytes are too few", len(code))
			}
			return
		}
		// The instruction depends on all of its bytes, and on no others.
		again, err := set.Decode(code[:in.Size], wave64)
		if err != nil || !cmp.Equal(in, again, cmp.AllowUnexported(Inst{}, slot{})) {
			t.Fatalf("its own %d bytes decode differently: %v", in.Size, err)
		}
		if _, err := set.Decode(code[:in.Size-1], wave64); !errors.Is(err, ErrTruncated) {
			t.Fatalf("one byte short: %v", err)
		}
	})
}
