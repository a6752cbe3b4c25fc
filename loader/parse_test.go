package loader_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tinylib/msgp/msgp"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/loader"
)

// eachObject calls f with every code object that a real compiler made.
func eachObject(t *testing.T, f func(t *testing.T, code []byte, c *loader.CodeObject)) {
	for _, name := range []string{
		"basics", "basics-v4", "basics-O0", "basics-generic", "basics-wave64", "basics-preload", "print", "print-buffered", "malloc", "opencl",
	} {
		for _, e := range must(loader.Entries(testenv.Testdata(t, "module/"+name+".bundle"))) {
			t.Run(name+"/"+e.Target.String(), func(t *testing.T) { f(t, e.Data, must(loader.Parse(e.Data))) })
		}
	}
}

func number(v any) uint32 {
	switch v := v.(type) {
	case int64:
		return uint32(v)
	case uint64:
		return uint32(v)
	}
	return 0
}

func argsOf(kernel object) (args []object) {
	list, _ := kernel[".args"].([]any)
	for _, a := range list {
		args = append(args, a.(object))
	}
	return args
}

func TestKernelsAgreeWithOtherReaders(t *testing.T) {
	eachObject(t, func(t *testing.T, code []byte, c *loader.CodeObject) {
		m := metadata(code)
		if got := "amdgcn-amd-amdhsa--" + c.Target.String(); got != m["amdhsa.target"] {
			t.Errorf("the flags say %s, and the metadata %s", got, m["amdhsa.target"])
		}
		symbols := map[any]uint64{}
		for _, s := range must(openELF(code).DynamicSymbols()) {
			symbols[s.Name] = s.Value
		}
		kernels := m["amdhsa.kernels"].([]any)
		if len(kernels) != len(c.Kernels) {
			t.Fatalf("%d kernels, want %d", len(c.Kernels), len(kernels))
		}
		for i, k := range c.Kernels {
			m := kernels[i].(object)
			var args []loader.Arg
			for _, a := range argsOf(m) {
				kind, explicit := map[any]loader.ArgKind{
					"by_value": loader.ByValue, "global_buffer": loader.GlobalBuffer, "dynamic_shared_pointer": loader.DynamicSharedPointer,
				}[a[".value_kind"]]
				if name, _ := a[".name"].(string); explicit {
					typeName, _ := a[".type_name"].(string)
					args = append(args, loader.Arg{
						Name: name, TypeName: typeName, Offset: number(a[".offset"]), Size: number(a[".size"]), Kind: kind, PointeeAlign: number(a[".pointee_align"]),
					})
				}
			}
			want := []any{
				m[".name"], args, symbols[m[".symbol"]], symbols[m[".name"]],
				number(m[".kernarg_segment_size"]), max(16, number(m[".kernarg_segment_align"])),
				number(m[".group_segment_fixed_size"]), number(m[".private_segment_fixed_size"]),
				number(m[".wavefront_size"]), number(m[".max_flat_workgroup_size"]),
				number(m[".sgpr_count"]), number(m[".vgpr_count"]), m[".uses_dynamic_stack"] == true,
			}
			got := []any{
				k.Name, k.Args, k.DescriptorOffset, k.DescriptorOffset + uint64(k.Descriptor.EntryOffset),
				k.KernargSize, k.KernargAlign,
				k.Descriptor.GroupSegmentSize, k.Descriptor.PrivateSegmentSize,
				k.WavefrontSize, k.MaxWorkgroupSize,
				k.SGPRs, k.VGPRs, k.DynamicStack && c.Version > 4, // version 4 has it only in the descriptor
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-want +got):\n%s", k.Name, diff)
			}
		}
	})
}

func TestVersionsAndKinds(t *testing.T) {
	for _, tc := range []struct {
		file, processor string
		version         int
	}{{"basics-v4", "gfx1100", 4}, {"basics", "gfx1100", 5}, {"basics-generic", "gfx11-generic", 6}} {
		c := must(loader.Parse(fixture(t, tc.file+".bundle", tc.processor)))
		kinds := map[string]loader.KernelKind{}
		for _, k := range c.Kernels {
			if k.Kind != loader.Normal {
				kinds[k.Name] = k.Kind
			}
		}
		want := map[string]loader.KernelKind{"amdgcn.device.init": loader.Init, "amdgcn.device.fini": loader.Fini}
		if c.Version != tc.version || !cmp.Equal(want, kinds) {
			t.Errorf("%s: version %d, kinds %v", tc.file, c.Version, kinds)
		}
	}
	k := must(loader.Parse(fixture(t, "opencl.bundle", "gfx1100"))).Kernels[0]
	if k.RequiredWorkgroupSize != [3]uint32{8, 4, 2} || k.Args[1].Name != "tile" || k.Args[1].PointeeAlign != 8 {
		t.Errorf("OpenCL kernel: %+v", k)
	}
	if formats := must(loader.Parse(fixture(t, "print-buffered.bundle", "gfx1100"))).PrintfFormats; !slices.ContainsFunc(formats, func(s string) bool {
		return strings.HasSuffix(s, ",item %u\n")
	}) {
		t.Errorf("formats: %q", formats)
	}
}

func TestKernelThatIsNotExported(t *testing.T) {
	code := vecadd.Code("gfx1100")
	want := must(loader.Parse(code)).Kernels[0].DescriptorOffset
	clear(section(code, ".dynsym"))
	if got := must(loader.Parse(code)).Kernels[0].DescriptorOffset; got != want {
		t.Errorf("the descriptor is at %#x, want %#x", got, want)
	}
}

func TestSeveralNotes(t *testing.T) {
	note := func(name string) []byte {
		return must(msgp.AppendIntf(nil, object{"amdhsa.kernels": []any{object{
			".name": name, ".symbol": name + ".kd", ".max_flat_workgroup_size": 64,
			".future": []any{nil, -1, -70000, 1.5, float32(2), []byte("x"), object{"a": strings.Repeat("b", 300)}},
		}}}))
	}
	c := must(loader.Parse(link([]string{"a", "b"}, note("a"), note("b"))))
	if len(c.Kernels) != 2 || c.Kernels[1].Name != "b" || c.Kernels[1].MaxWorkgroupSize != 64 {
		t.Errorf("got %+v", c.Kernels)
	}
}

const base = 0x7f12_3456_7000

func image(c *loader.CodeObject) ([]byte, error) {
	dst := bytes.Repeat([]byte{0xa5}, int(c.ImageSize))
	return dst, c.WriteImage(dst, base)
}

func TestImageAgreesWithDebugELF(t *testing.T) {
	eachObject(t, func(t *testing.T, code []byte, c *loader.CodeObject) {
		f := openELF(code)
		var want []byte
		for _, p := range f.Progs {
			if p.Type == elf.PT_LOAD {
				want = append(want, make([]byte, p.Vaddr+p.Memsz-uint64(len(want)))...)
				copy(want[p.Vaddr:], code[p.Off:][:p.Filesz])
			}
		}
		symbols := append([]elf.Symbol{{}}, must(f.DynamicSymbols())...)
		if f.Section(".rela.dyn") != nil {
			for r := range slices.Chunk(section(code, ".rela.dyn"), 24) {
				le.PutUint64(want[le.Uint64(r):], base+symbols[le.Uint32(r[12:])].Value+le.Uint64(r[16:]))
			}
		}
		named := func(name string) int {
			return slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
		}
		if i := named("managed"); i >= 0 {
			le.PutUint64(want[symbols[i].Value:], base+symbols[named("managed.managed")].Value)
		}
		if !bytes.Equal(want, must(image(c))) {
			t.Error("the images differ")
		}
		if len(bytes.TrimRight(want, "\x00")) > int(c.DataSize) {
			t.Errorf("there is data past DataSize, %d", c.DataSize)
		}
	})
}

func TestWriteImageChecksItsArguments(t *testing.T) {
	c := must(loader.Parse(fixture(t, "basics.bundle", "gfx1100")))
	short := make([]byte, c.DataSize)
	if err := c.WriteImage(short, base); err != nil || !bytes.HasPrefix(must(image(c)), short) {
		t.Errorf("with DataSize bytes: %v", err)
	}
	if c.WriteImage(short[1:], base) == nil || c.WriteImage(short, base+256) == nil {
		t.Error("a short buffer or a misaligned address was accepted")
	}
}

func TestVariables(t *testing.T) {
	c := must(loader.Parse(fixture(t, "basics.bundle", "gfx1100")))
	loaded := must(image(c))
	for name, want := range map[string][]uint32{
		"counter": {7}, "table": {10, 20, 30, 40}, "managed": {1, 2, 3}, "ns::scoped": {5}, "zeros": make([]uint32, 3000),
	} {
		v := must(c.Variable(name))
		var got []uint32
		for b := range slices.Chunk(loaded[v.Offset:][:v.Size], 4) {
			got = append(got, le.Uint32(b))
		}
		if !slices.Equal(want, got) || v.Managed != (name == "managed") {
			t.Errorf("%s: %+v holds %v", name, v, got)
		}
	}
	for _, name := range []string{"managed.managed", "geometry.kd", "__hip_cuid_"} {
		if _, err := c.Variable(name); !errors.Is(err, loader.ErrNotFound) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRelocations(t *testing.T) {
	original := fixture(t, "basics.bundle", "gfx1100")
	c := must(loader.Parse(original))
	place, target := must(c.Variable("abs_pointer")).Offset, must(c.Variable("abs_target")).Offset+4
	typ := func(typ uint32) func(r, _ []byte) { return func(r, _ []byte) { le.PutUint32(r[8:], typ) } }
	const abs, weak = 0xfff1, 0x21
	for name, tc := range map[string]struct {
		edit func(entry, symbol []byte)
		want uint64
		err  error
	}{
		"ABS64":             {edit: typ(3), want: base + target},
		"ABS32_LO":          {edit: typ(1), want: (base + target) & 0xffffffff},
		"ABS32_HI":          {edit: typ(2), want: base >> 32},
		"RELATIVE64":        {edit: typ(13), want: base + 4},
		"NONE":              {edit: typ(0)},
		"ABS32 overflowing": {edit: typ(6), err: errors.ErrUnsupported},
		"REL32":             {edit: typ(4), err: errors.ErrUnsupported},
		"GOTPCREL":          {edit: typ(7), err: errors.ErrUnsupported},
		"ABS32":             {edit: func(r, s []byte) { r[8] = 6; le.PutUint16(s[6:], abs) }, want: target},
		"undefined":         {edit: func(_, s []byte) { le.PutUint16(s[6:], 0) }, err: loader.ErrUndefined},
		"undefined, weak":   {edit: func(_, s []byte) { s[4] = weak; le.PutUint16(s[6:], 0) }, want: 4},
		"outside the image": {edit: func(r, _ []byte) { le.PutUint64(r, c.ImageSize-7) }, err: loader.ErrFormat},
		"no such symbol":    {edit: func(r, _ []byte) { le.PutUint32(r[12:], 1<<31) }, err: loader.ErrFormat},
	} {
		code := bytes.Clone(original)
		for r := range slices.Chunk(section(code, ".rela.dyn"), 24) {
			if le.Uint64(r) == place {
				tc.edit(r, section(code, ".dynsym")[24*le.Uint32(r[12:]):])
			}
		}
		var got uint64
		c, err := loader.Parse(code)
		if err == nil {
			var loaded []byte
			if loaded, err = image(c); err == nil {
				got = le.Uint64(loaded[place:])
			}
		}
		if got != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%s: got %#x, %v; want %#x, %v", name, got, err, tc.want, tc.err)
		}
	}
}

var hiddenValues = loader.HiddenArgs{
	BlockCount: [3]uint32{0x10001, 0x10002, 0x10003}, GroupSize: [3]uint16{0x104, 0x105, 0x106},
	Remainder: [3]uint16{0x107, 0x108, 0x109}, GlobalOffset: [3]uint64{10<<40 | 1, 11<<40 | 1, 12<<40 | 1}, GridDims: 3,
	PrintfBuffer: 14<<40 | 1, HostcallBuffer: 15<<40 | 1, MultigridSync: 16<<40 | 1, Heap: 17<<40 | 1,
	DefaultQueue: 18<<40 | 1, CompletionAction: 19<<40 | 1, Queue: 23<<40 | 1,
	DynamicLDSSize: 0x10014, PrivateBase: 0x10015, SharedBase: 0x10016,
}

// hiddenByName is hiddenValues by the names in metadata.
func hiddenByName() map[string]uint64 {
	h := &hiddenValues
	values := map[string]uint64{
		"grid_dims": uint64(h.GridDims), "printf_buffer": h.PrintfBuffer, "hostcall_buffer": h.HostcallBuffer,
		"multigrid_sync_arg": h.MultigridSync, "heap_v1": h.Heap, "default_queue": h.DefaultQueue,
		"completion_action": h.CompletionAction, "queue_ptr": h.Queue, "dynamic_lds_size": uint64(h.DynamicLDSSize),
		"private_base": uint64(h.PrivateBase), "shared_base": uint64(h.SharedBase),
	}
	for i, axis := range []string{"x", "y", "z"} {
		values["block_count_"+axis], values["group_size_"+axis] = uint64(h.BlockCount[i]), uint64(h.GroupSize[i])
		values["remainder_"+axis], values["global_offset_"+axis] = uint64(h.Remainder[i]), h.GlobalOffset[i]
	}
	return values
}

func checkHidden(t *testing.T, code []byte, c *loader.CodeObject) {
	values := hiddenByName()
	for i, m := range metadata(code)["amdhsa.kernels"].([]any) {
		k := &c.Kernels[i]
		got := bytes.Repeat([]byte{0xa5}, int(k.KernargSize)+8)
		want := bytes.Clone(got)
		clear(want[k.ExplicitSize:k.KernargSize])
		var listed []string
		for _, a := range argsOf(m.(object)) {
			if name, ok := strings.CutPrefix(a[".value_kind"].(string), "hidden_"); ok && name != "none" {
				listed = append(listed, name)
				copy(want[number(a[".offset"]):][:number(a[".size"])], le.AppendUint64(nil, values[name]))
			}
		}
		if k.WriteHidden(got, &hiddenValues); !bytes.Equal(want, got) {
			t.Errorf("%s (-want +got):\n%s", k.Name, cmp.Diff(want, got))
		}
		names := strings.FieldsFunc(k.Hidden.String(), func(r rune) bool { return r == ',' })
		if !cmp.Equal(listed, names, cmpopts.SortSlices(strings.Compare), cmpopts.EquateEmpty()) {
			t.Errorf("%s lists %v, want %v", k.Name, names, listed)
		}
	}
}

func TestHiddenArgumentsFollowTheMetadata(t *testing.T) {
	eachObject(t, checkHidden)

	// Every argument, in an order that no compiler uses.
	code := module([]string{"k"}, func(k object) {
		var args []any
		for name, value := range hiddenByName() {
			size := 2
			for ; size < 8 && value>>(8*size) != 0; size *= 2 {
			}
			args = append(args, object{".offset": 8 * len(args), ".size": size, ".value_kind": "hidden_" + name})
		}
		k[".args"] = args
	})
	checkHidden(t, code, must(loader.Parse(code)))
}

func TestWriteHiddenDoesNotAllocate(t *testing.T) {
	k := &must(loader.Parse(vecadd.Code("gfx1100"))).Kernels[0]
	if n := testing.AllocsPerRun(10, func() {
		var kernarg [512]byte
		h := hiddenValues
		k.WriteHidden(kernarg[:], &h)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestFindKernel(t *testing.T) {
	c := must(loader.Parse(fixture(t, "basics.bundle", "gfx1100")))
	const scale = "_ZN2ns5scaleIfEEvPT_S1_"
	for name, want := range map[string]string{
		"geometry": "geometry", "unique": "_Z6uniquePi", "_Z6uniquePi": "_Z6uniquePi",
		"ns::scale<float>": scale, "ns::scale<float>(float *, float)": scale, "void ns::scale<float>(float*, float)": scale,
		"overloaded(int*,int)": "_Z10overloadedPii",
	} {
		if k, err := c.Kernel(name); err != nil || k.Name != want {
			t.Errorf("%s: got %v, %v; want %s", name, k, err, want)
		}
	}
	_, err := c.Kernel("ns::scale")
	checkError(t, err, loader.ErrAmbiguous, "ns::scale<float>(float*, float)", "ns::scale<int>(int*, int)")
	_, err = c.Kernel("overloaded")
	checkError(t, err, loader.ErrAmbiguous, "overloaded(int*)", "overloaded(int*, int)")
	_, err = c.Kernel("missing")
	checkError(t, err, loader.ErrNotFound, `"missing"`, "overloaded(int*)", "more")

	// Static kernels of two translation units are two kernels.
	static := must(loader.Parse(module([]string{"_ZL1kv"}, nil)))
	_, _, err = loader.FindKernel([]*loader.CodeObject{static, static}, "k")
	checkError(t, err, loader.ErrAmbiguous)
}

func TestDemangleIsBounded(t *testing.T) {
	// Each parameter is a pair of the one before.
	name := "_Z1f1PIiiE"
	for i := range 35 {
		name += fmt.Sprintf("S_IS%[1]c_S%[1]c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i])
	}
	if got := loader.Demangle(name); !strings.HasPrefix(got, "f(P<int, int>, P<P<") || len(got) > 1<<15 {
		t.Errorf("got %d bytes: %.50s", len(got), got)
	}
	// Unguarded, each level would double the time.
	name = "_ZN1a" + strings.Repeat("cvT_IN1a", 60) + "1b" + strings.Repeat("EE", 60) + "Ev"
	if got := loader.Demangle(name); got != name {
		t.Errorf("got %.50s", got)
	}
}

func checkError(t *testing.T, err, want error, parts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}
