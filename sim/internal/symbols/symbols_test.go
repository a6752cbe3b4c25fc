package symbols_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim/internal/symbols"
)

// bugs returns a code object with lines, and its image.
func bugs(t *testing.T) (*loader.CodeObject, []byte) {
	t.Helper()
	objects, err := loader.Select(testenv.Testdata(t, "mistakes/bugs.bundle"), loader.Target{Processor: "gfx1100"})
	simtest.Must(t, err)
	image := make([]byte, objects[0].DataSize)
	simtest.Must(t, objects[0].WriteImage(image, 1<<32))
	return objects[0], image
}

func entry(k loader.Kernel) uint64 { return k.DescriptorOffset + uint64(k.Descriptor.EntryOffset) }

func TestAnImageNamesItsKernels(t *testing.T) {
	code, image := bugs(t)
	if !symbols.IsHeader(image) || symbols.IsHeader(image[1:]) {
		t.Error("the header is not found at the start alone")
	}
	o := symbols.FromImage(bytes.NewReader(image))
	for _, k := range code.Kernels {
		want := []symbols.Frame{{Function: loader.Demangle(k.Name)}}
		if got := o.Frames(entry(k) + 4); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if name := o.Function(code.ImageSize); name != "" {
		t.Errorf("the end of the image is in %s", name)
	}
}

func TestEndlessNameIsCutShort(t *testing.T) {
	const segments, tags, table, names, length = 64, 120, 168, 192, 1 << 20
	var image []byte
	for _, part := range []any{
		elf.Header64{Phoff: segments, Phnum: 1, Phentsize: tags - segments},
		elf.Prog64{Type: uint32(elf.PT_DYNAMIC), Vaddr: tags, Filesz: table - tags},
		elf.Dyn64{Tag: int64(elf.DT_SYMTAB), Val: table},
		elf.Dyn64{Tag: int64(elf.DT_STRTAB), Val: names},
		elf.Dyn64{Tag: int64(elf.DT_STRSZ), Val: length + 1},
		elf.Sym64{Info: byte(elf.STT_FUNC)},
		append(bytes.Repeat([]byte("k"), length), 0),
	} {
		var err error
		image, err = binary.Append(image, binary.LittleEndian, part)
		simtest.Must(t, err)
	}
	if name := symbols.FromImage(bytes.NewReader(image)).Function(0); len(name) != 4096 {
		t.Errorf("the name has %d bytes, want 4096", len(name))
	}
}

func TestDamageIsNoPanic(t *testing.T) {
	code, image := bugs(t)
	f, err := elf.NewFile(bytes.NewReader(peek.DebugFile(code)))
	simtest.Must(t, err)
	debugStart := int(f.Section(".debug_abbrev").Offset)
	random := rand.New(rand.NewPCG(1, 2))
	damaged := func(whole []byte, from, to int) []byte {
		b := slices.Clone(whole)
		for range 4 {
			b[from+random.IntN(to-from)] = byte(random.Uint32())
		}
		return b
	}
	withLines := 0
	for i := range 200 {
		pc := entry(code.Kernels[i%len(code.Kernels)])
		if o := symbols.FromFile(damaged(peek.DebugFile(code), debugStart, len(peek.DebugFile(code)))); o != nil && o.Frames(pc)[0].Line > 0 {
			withLines++
		}
		if frames := symbols.FromImage(bytes.NewReader(damaged(image, 0, 512))).Frames(pc); len(frames) != 1 {
			t.Fatalf("an image gives the frames %v", frames)
		}
	}
	if withLines == 0 || withLines == 200 {
		t.Errorf("%d of 200 damaged files have lines, so the damage misses its mark", withLines)
	}
}

// debug/dwarf does not move past such a number, and reports no error.
func TestAUnitThatEndsWithinANumberIsNoHang(t *testing.T) {
	code, _ := bugs(t)
	f, err := elf.NewFile(bytes.NewReader(peek.DebugFile(code)))
	simtest.Must(t, err)
	info := f.Section(".debug_info")
	file := slices.Clone(peek.DebugFile(code))
	file[info.Offset+info.Size-1] = 0x80
	pc := entry(code.Kernels[0])
	got, want := symbols.FromFile(file).Frames(pc), symbols.FromFile(peek.DebugFile(code)).Frames(pc)
	if !slices.Equal(got, want) || got[0].Line == 0 {
		t.Errorf("got %v, want %v", got, want)
	}
}
