package isa

import (
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A selector is one of a descriptor's four dst_sel: the constant 0 or 1, or a
// channel counted from firstChannel.
type selector uint8

const (
	selectOne    selector = 1
	firstChannel selector = 4
)

// A routing says where each of four values comes from.
type routing [4]selector

const (
	fromX = firstChannel + iota
	fromY
	fromZ
	fromW
)

var straight = routing{fromX, fromY, fromZ, fromW}

func (d *resource) routing() (r routing) {
	for n := range r {
		r[n] = selector(field(d[3], 3*n, 3))
	}
	return r
}

func (r routing) apply(values [4]uint32, one uint32) (routed [4]uint32) {
	for n, s := range r {
		switch {
		case s >= firstChannel:
			routed[n] = values[s-firstChannel]
		case s == selectOne:
			routed[n] = one
		}
	}
	return routed
}

// forLoad makes the channels that a format lacks repeat those that it has.
func (r routing) forLoad(channels int) routing {
	for n, s := range r {
		if s >= firstChannel {
			r[n] = firstChannel + (s-firstChannel)%selector(channels)
		}
	}
	return r
}

// forStore returns the component that each channel takes. The hardware does
// not invert the selectors: it only tells the orders of graphics formats apart.
func (r routing) forStore(channels int) routing {
	inOrder := func(a, b selector) routing {
		if r[0] == fromX {
			return routing{a, b}
		}
		return routing{b, a}
	}
	switch {
	case channels == 1, channels == 2 && r[2] >= firstChannel:
		return inOrder(fromX, fromW)
	case channels == 2 && r[1] >= firstChannel:
		return inOrder(fromX, fromY)
	case channels == 2:
		return routing{fromX, fromW}
	case channels == 3, r[1] == fromY:
		return r
	}
	var reversed routing
	for n, s := range r {
		if s >= firstChannel {
			s = fromX + fromW - s
		}
		reversed[3-n] = s
	}
	return reversed
}

// A formattedAccess is a buffer load or store that converts its data.
type formattedAccess struct {
	*bufferOperands
	formats    *[128]bufferFormat
	typed      bool // the format is the instruction's number, and the routing is straight
	number     uint8
	components int  // that the registers hold
	half, high bool // each has 16 bits; the one is the upper half of its register
}

func isFormatted(in *asm.Inst) bool { return strings.Contains(in.Name, "_format_") }

func (c *core) compileFormatted(in *asm.Inst) step {
	a := &formattedAccess{
		bufferOperands: c.bufferOperands(in),
		formats:        bufferFormats(c.set.Family),
		typed:          strings.HasPrefix(in.Name, "tbuffer"),
		number:         in.Format,
		components:     len(in.Name) - 1 - strings.LastIndexByte(in.Name, '_'),
		half:           strings.Contains(in.Name, "_d16_"),
		high:           strings.Contains(in.Name, "_hi_"),
	}
	a.formatted = true
	regs, store := c.registerRun(in.Args[asm.Data]), strings.Contains(in.Name, "_store_")
	switch {
	case in.ToLDS && in.Name != "buffer_load_format_x":
		panic(illegalInstruction)
	case in.ToLDS:
		return c.compileLoadToLDS(accessForm{size: 4}, in.Imm, func(w *wave, t transfer) { a.load(w, t.regs) })
	case store:
		return func(w *wave) { a.store(w, regs.of(w)) }
	}
	return func(w *wave) { a.load(w, regs.of(w)) }
}

// format returns the zero format for an unbound descriptor.
func (a *formattedAccess) format(w *wave) bufferFormat {
	number, bound := w.resource(a.resource).format(w.set.Family)
	switch {
	case !bound:
		return bufferFormat{}
	case a.typed:
		return a.formats[a.number]
	}
	return a.formats[number]
}

// move moves the lanes' elements as they are in memory. An element is in
// range, or not, as a whole.
func (a *formattedAccess) move(w *wave, size int, store bool, elements *[4]vec) {
	buffer := a.access(w)
	buffer.move(w, transfer{size, store, elements[:max(size/4, 1)]}, 0, buffer.inRange(w, size, w.exec()))
}

func (a *formattedAccess) load(w *wave, regs []vec) {
	var values [4]vec
	f, exec := a.format(w), w.exec()
	if f.channels() > 0 {
		route := straight
		if !a.typed {
			route = w.resource(a.resource).routing().forLoad(f.channels())
		}
		a.move(w, f.size(), false, &values)
		for i := range lanesOf(exec) {
			setLane(&values, i, route.apply(f.unpack(laneOf(&values, i)), f.one()))
		}
	}
	if !a.half {
		for n := range a.components {
			merge(&regs[n], &values[n], exec)
		}
		return
	}
	for n := range a.components {
		for i := range lanesOf(exec) {
			values[n][i] = f.narrow(values[n][i])
		}
		part := w.loadedHalf(a.high)
		if n%2 == 1 {
			part = partRule{16, 16, restKeep}
		}
		part.write(&regs[n/2], &values[n], exec)
	}
}

func (a *formattedAccess) store(w *wave, regs []vec) {
	f, route := a.format(w), straight
	if f.channels() == 0 {
		return
	}
	if !a.typed {
		route = w.resource(a.resource).routing().forStore(f.channels())
	}
	var elements [4]vec
	for i := range lanesOf(w.exec()) {
		var components [4]uint32
		for n := range components {
			switch {
			case n < a.components && a.half:
				components[n] = f.widen(regs[n/2][i] >> (16 * bit(a.high || n%2 == 1)))
			case n < a.components:
				components[n] = regs[n][i]
			case w.set.Family == asm.GFX12:
				components[n] = components[0]
			}
		}
		setLane(&elements, i, f.pack(route.apply(components, f.one())))
	}
	a.move(w, f.size(), true, &elements)
}

func laneOf(regs *[4]vec, lane int) [4]uint32 {
	return [...]uint32{regs[0][lane], regs[1][lane], regs[2][lane], regs[3][lane]}
}

func setLane(regs *[4]vec, lane int, values [4]uint32) {
	for n, x := range values {
		regs[n][lane] = x
	}
}
