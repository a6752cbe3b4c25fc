package modeltest

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/hsa"
)

// maxWords bounds a kernel's operands, since the simulator interprets each instruction.
const maxWords = 130

// A kernel is the model of one in testdata/runtime/model.hip. All set word i of
// their buffer to x*mul + add + extra.
type kernel struct {
	name  string
	extra func(l *launch, i int) uint32
	// operand returns the second argument, if that is not just mul.
	operand func(l *launch) any
}

var (
	step  = &kernel{name: "step"}
	blend = &kernel{
		name:  "blend",
		extra: func(l *launch, i int) uint32 { return wordAt(l.from.model, i) },
		operand: func(l *launch) any {
			return struct {
				From        hsa.Address
				Mul, Unused uint32
			}{From: l.from.Addr(), Mul: l.mul}
		},
	}
	wide = &kernel{
		name:    "wide",
		extra:   func(l *launch, _ int) uint32 { return ^l.mul },
		operand: func(l *launch) any { return [500]uint32{0: l.mul, 499: ^l.mul} },
	}
	salted   = &kernel{name: "salted", extra: func(l *launch, i int) uint32 { return wordAt(l.module.salt.model, i%4) }}
	exchange = &kernel{name: "exchange", extra: func(l *launch, i int) uint32 { return uint32(l.group - 1 - i%l.group) }}

	kernels = []*kernel{step, step, blend, blend, wide, salted, exchange, {name: "small_scratch"}, {name: "large_scratch"}}
)

func wordAt(data []byte, i int) uint32 { return binary.LittleEndian.Uint32(data[4*i:]) }

// A launch is a kernel with its grid and arguments.
type launch struct {
	kernel       *kernel
	module       *module
	x            view
	from         view // only for blend
	mul, add     uint32
	words        int
	items, group int
	packed       bool // its arguments go in one block, which hides x from the runtime
	typed        bool // they go in a struct
}

func (l *launch) String() string {
	text := fmt.Sprintf("%s.%s, %d in groups of %d, %v, %d words", l.module.name, l.kernel.name, l.items, l.group, l.x, l.words)
	if l.kernel == blend {
		text += fmt.Sprint(", from ", l.from)
	}
	if l.packed {
		text += ", packed"
	}
	if l.typed {
		text += ", typed"
	}
	return text
}

func (l *launch) buffers() []*buffer {
	switch l.kernel {
	case blend:
		return []*buffer{l.x.buffer, l.from.buffer}
	case salted:
		return []*buffer{l.x.buffer, l.module.salt}
	}
	return []*buffer{l.x.buffer}
}

func (l *launch) groups() int { return (l.items + l.group - 1) / l.group }

// grid says the same in each of the three ways.
func (l *launch) grid() hsa.Grid {
	size := [3]int{l.group, 1, 1}
	g := [...]hsa.Grid{
		hsa.Cover(l.items, l.group),
		hsa.Cover3D([3]int{l.items, 1, 1}, size),
		hsa.Groups([3]int{l.groups(), 1, 1}, size),
	}[l.items%3]
	if l.kernel == exchange {
		return g.WithLDS(4 * l.group)
	}
	return g
}

func (l *launch) arguments() []any {
	var operand any = l.mul
	if l.kernel.operand != nil {
		operand = l.kernel.operand(l)
	}
	return []any{l.x.argument(), operand, l.add, int32(l.words)}
}

// block returns the arguments as a C struct of them, which here has no padding.
func (l *launch) block() (block []byte) {
	arguments := l.arguments()
	arguments[0] = l.x.Addr()
	for _, argument := range arguments {
		block, _ = binary.Append(block, binary.LittleEndian, argument) // each has a fixed size
	}
	return block
}

func (l *launch) launchTyped(s *hsa.Stream, k *hsa.Kernel) error {
	type arguments struct {
		x        *hsa.Buffer[uint32]
		mul, add uint32
		words    int32
	}
	x, holdsWords := l.x.argument().(*hsa.Buffer[uint32])
	if !holdsWords {
		return s.Launch(k, l.grid(), l.arguments()...)
	}
	typed, err := hsa.Typed[arguments](k)
	if err != nil {
		return err
	}
	return typed.Launch(s, l.grid(), &arguments{x: x, mul: l.mul, add: l.add, words: int32(l.words)})
}

// apply runs a launch in the model.
func (w *worker) apply(l *launch) {
	for i := range min(l.words, l.groups()*l.group) {
		value := wordAt(l.x.model, i)*l.mul + l.add
		if l.kernel.extra != nil {
			value += l.kernel.extra(l, i)
		}
		binary.LittleEndian.PutUint32(l.x.model[4*i:], value)
	}
	if l.items > 0 {
		w.launched.add(l.kernel.name)
	}
}

func holdsWords(b *buffer) bool { return b.element.size%4 == 0 }

// pickOperand returns a part of a buffer that a kernel can take as words.
func (w *worker) pickOperand(d *device, suits func(*buffer) bool) view {
	b := w.pickBuffer(d, func(b *buffer) bool { return holdsWords(b) && suits(b) })
	return w.part(b, w.someOf(min(b.Len(), 4*maxWords/b.element.size)))
}

// pickLaunch returns a launch on d, of which no two operands are one buffer.
func (w *worker) pickLaunch(d *device, k *kernel) *launch {
	l := &launch{kernel: k, module: w.moduleOn(d), mul: w.random.Uint32() | 1, add: w.random.Uint32()}
	l.x = w.pickOperand(d, func(b *buffer) bool { return b.usable(d) && (k != salted || b != l.module.salt) })
	l.words = len(l.x.model) / 4
	if k == blend {
		l.from = w.pickOperand(d, func(b *buffer) bool { return b.addressable(d) && b != l.x.buffer })
		l.words = min(l.words, len(l.from.model)/4)
	}
	l.packed = l.x.buffer.addressable(d) && w.oneIn(5)
	l.typed = k.operand == nil && !l.packed && l.add%3 == 0
	w.pickGrid(l)
	return l
}

func (w *worker) pickGrid(l *launch) {
	l.items, l.group = w.someOf(l.words), pick(w.random, []int{32, 64, 70})
}

func (w *worker) launch() {
	s := w.pickStream(anyStream)
	l := w.pickLaunch(s.dev, pick(w.random, kernels))
	for range 1 + w.random.IntN(3) { // a repeated launch takes the short way
		w.launchOn(s, l)
		l.add++
	}
}

func (w *worker) launchOn(s *stream, l *launch) {
	k := w.find(l.module, l.kernel.name)
	_, err := w.queue(s, l.buffers(), onStream(s, "%v.Launch(%v)", s, l), func() error {
		if l.packed {
			return s.LaunchPacked(k, l.grid(), l.block())
		}
		if l.typed {
			return l.launchTyped(s.Stream, k)
		}
		return s.Launch(k, l.grid(), l.arguments()...)
	})
	abandonOn(err)
	w.apply(l)
}

// launchAndFree frees a buffer that a queued kernel reads through a hidden pointer.
func (w *worker) launchAndFree() {
	s := w.pickStream(anyStream)
	l := w.pickLaunch(s.dev, blend)
	if l.from.buffer.variable {
		abandon()
	}
	w.order(s, l.buffers()...)
	w.blockBriefly(s)
	w.launchOn(s, l)
	w.freeAndReuse(l.from.buffer)
}

// askOccupancy checks what holds on any GPU. An oracle test has HIP's figures.
func (w *worker) askOccupancy() {
	m := choose(w, w.modules)
	k, group := w.find(m, exchange.name), pick(w.random, []int{32, 70, 256})
	ask := func(lds int) hsa.Occupancy {
		o, err := k.Occupancy(hsa.Cover(group, group).WithLDS(lds)) // which works even after Close
		if err != nil {
			w.failf("Occupancy of %v: %v", k, err)
		}
		lanes := int(k.Info().WavefrontSize)
		if o.Workgroups < 1 || o.Waves != o.Workgroups*((group+lanes-1)/lanes) || o.Waves > o.MaxWaves {
			w.failf("%v with waves of %d has the occupancy %+v", k, lanes, o)
		}
		return o
	}
	light, heavy := ask(0), ask(64<<10)
	if heavy.Workgroups >= light.Workgroups || heavy.Limit != hsa.LDS {
		w.failf("%v has the occupancy %+v, and with 64 KiB of LDS %+v", k, light, heavy)
	}
}

// kernelNames lists the kernels whose launches the model counts.
func kernelNames() (names []string) {
	for _, k := range kernels {
		names = append(names, k.name)
	}
	return slices.Compact(names)
}
