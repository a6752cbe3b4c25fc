package loader

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sort"
)

// An identity is a digest of all that decides what a launch of a kernel does,
// wherever the linker put it: its descriptor and metadata, its instructions, and
// the functions and constant data that they reach.
//
// Equal instructions are neither enough, since the same offset leads to other
// things in another unit, nor needed, since the same thing lies at another offset.
// A kernel has no identity if it reaches a variable, which is its unit's own, or if
// we cannot tell what it reaches.
type identity uint64

// identitySeed is random, so that no file can be made for two kernels to collide.
var identitySeed = maphash.MakeSeed()

// identifyCopies works out the identity of each static kernel whose name is in
// several objects. That cannot wait for a look-up, by when the file may be gone.
func identifyCopies(objects []*CodeObject, shed func()) {
	if len(objects) < 2 {
		return
	}
	copies := map[string]int{}
	for _, c := range objects {
		for i := range c.Kernels {
			copies[c.Kernels[i].Name]++
		}
	}
	for _, c := range objects {
		var image *imageMap
		for i := range c.Kernels {
			k := &c.Kernels[i]
			if copies[k.Name] < 2 || !hasInternalLinkage(k.Name) {
				continue
			}
			if image == nil {
				image = newImageMap(c)
			}
			k.identity = image.identify(k)
		}
		shed()
	}
}

// A part is a range of the image: a function, or a run of constant data.
type part struct{ start, end uint64 }

// byStart sorts parts with code that every program has anyway, where a generic sort
// would add 12 kB.
type byStart []part

func (p byStart) Len() int           { return len(p) }
func (p byStart) Less(i, j int) bool { return p[i].start < p[j].start }
func (p byStart) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }

// partAt returns the index of the part that holds an offset, or -1. The parts are
// in order.
func partAt(parts []part, offset uint64) int {
	i := sort.Search(len(parts), func(i int) bool { return parts[i].start > offset }) - 1
	if i < 0 || offset >= parts[i].end {
		return -1
	}
	return i
}

// An imageMap says what lies where in the image of a code object.
type imageMap struct {
	object    *CodeObject
	functions []part
	// The compiler folds offsets into addresses, so the address of one constant
	// may serve to read another. Hence they count only all together, and not at
	// all if a __constant__ variable, which the host can write, lies among them.
	constants []part
	budget    int // bytes still to be digested, which keeps the time linear
}

func newImageMap(c *CodeObject) *imageMap {
	const timesOver = 64 // kernels share functions
	m := &imageMap{object: c, budget: timesOver * len(c.file)}
	if slices.ContainsFunc(c.relocations, func(r relocation) bool { return c.isReadOnly(r.offset) }) {
		return m // no linker does that
	}
	f, _ := openELF(c.file)     // Parse has read these
	sections, _ := f.sections() // likewise
	for _, table := range []uint32{shtDynsym, shtSymtab} {
		symbols, _ := f.symbols(sections, table) // with fewer symbols, fewer kernels are identified
		for _, s := range symbols {
			if s.typ == sttFunc && s.section != shnUndef && s.size > 0 {
				m.functions = append(m.functions, part{s.value, s.value + s.size})
			}
		}
	}
	sort.Sort(byStart(m.functions))
	rodata, _ := f.named(".rodata") // likewise
	if rodata != nil && !slices.ContainsFunc(c.Variables, func(v Variable) bool { return c.isReadOnly(v.Offset) }) {
		m.constants = c.withoutDescriptors(part{rodata.addr, rodata.addr + rodata.size})
	}
	return m
}

// isReadOnly reports whether the GPU cannot write at an offset in the image.
func (c *CodeObject) isReadOnly(offset uint64) bool {
	s := c.segmentAt(offset, 1)
	return s != nil && !s.writable
}

// withoutDescriptors returns the runs of a section between kernels' descriptors.
func (c *CodeObject) withoutDescriptors(section part) (runs []part) {
	stops := []uint64{section.end}
	for i := range c.Kernels {
		stops = append(stops, min(c.Kernels[i].DescriptorOffset, section.end))
	}
	slices.Sort(stops)
	next := section.start
	for _, stop := range stops {
		if next < stop {
			runs = append(runs, part{next, stop})
		}
		next = max(next, stop+descriptorSize)
	}
	return runs
}

// content returns the bytes of a part that nothing can change.
func (m *imageMap) content(p part) ([]byte, bool) {
	size := p.end - p.start
	s := m.object.segmentAt(p.start, size)
	if s == nil || s.writable || m.budget < 0 {
		return nil, false
	}
	m.budget -= int(size)
	return s.data[p.start-s.offset:][:size], true
}

// identify returns nil for a kernel that has no identity.
func (m *imageMap) identify(k *Kernel) *identity {
	t := tracer{imageMap: m, digest: new(maphash.Hash), numbers: map[int]int{}}
	t.digest.SetSeed(identitySeed)
	described := *k
	described.DescriptorOffset, described.Descriptor.EntryOffset = 0, 0
	fmt.Fprintf(t.digest, "%v %+v", m.object.Target, described)
	if k.Hidden&HiddenPrintfBuffer != 0 && m.budget >= 0 { // its code has only the formats' numbers
		n, _ := fmt.Fprintf(t.digest, "%q", m.object.PrintfFormats)
		m.budget -= n
	}
	entry := k.DescriptorOffset + uint64(k.Descriptor.EntryOffset)
	if !t.reach(entry) || len(t.reached) == 0 {
		return nil
	}
	for i := 0; i < len(t.reached); i++ {
		if !t.traceFunction(t.reached[i]) {
			return nil
		}
	}
	if t.readsConstants && !t.traceConstants() {
		return nil
	}
	return new(identity(t.digest.Sum64()))
}

// A tracer digests what a kernel reaches, in the order that it does. Its methods
// report false if the kernel has no identity.
type tracer struct {
	*imageMap
	digest         *maphash.Hash
	reached        []part
	numbers        map[int]int // for an index in functions, that in reached
	readsConstants bool
}

// reach digests an address as a part's number and an offset in the part.
func (t *tracer) reach(address uint64) bool {
	if i := partAt(t.constants, address); i >= 0 {
		t.readsConstants = true
		fmt.Fprintf(t.digest, "(constants %d+%d)", i, address-t.constants[i].start)
		return true
	}
	i := partAt(t.functions, address)
	if i < 0 {
		return false
	}
	if _, seen := t.numbers[i]; !seen {
		t.numbers[i] = len(t.reached)
		t.reached = append(t.reached, t.functions[i])
	}
	fmt.Fprintf(t.digest, "(function %d+%d)", t.numbers[i], address-t.functions[i].start)
	return true
}

// traceFunction digests a function, with what each address in it reaches in
// place of the address.
func (t *tracer) traceFunction(function part) bool {
	code, ok := t.content(function)
	if !ok {
		return false
	}
	code = slices.Clone(code)
	addresses, ok := takeAddresses(code, function.start, t.object.Target)
	if !ok {
		return false
	}
	t.write(code)
	for _, address := range addresses {
		if !t.reach(address) {
			return false
		}
	}
	return true
}

func (t *tracer) traceConstants() bool {
	for _, run := range t.constants {
		data, ok := t.content(run)
		if !ok {
			return false
		}
		t.write(data)
	}
	return true
}

func (t *tracer) write(data []byte) {
	fmt.Fprintf(t.digest, "[%d]", len(data))
	_, _ = t.digest.Write(data) // it never fails
}
