package loader

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/internal/plural"
)

const (
	maxWorkgroupSize = 1024 // of any AMD GPU
	minKernargAlign  = 16
)

// A metadataReader adds the content of metadata notes to a code object.
type metadataReader struct {
	msgpack
	object *CodeObject

	// The current kernel's arguments.
	args   []Arg
	hidden []hiddenArg
	end    uint64
}

func (m *metadataReader) read(note []byte) error {
	m.msgpack = msgpack{data: note}
	c := m.object
	for n := m.count(msgMap); n > 0 && m.err == nil; n-- {
		switch string(m.str()) {
		case "amdhsa.kernels":
			n := m.count(msgArray)
			const smallest = 200 // bytes of metadata that a compiler writes for a kernel
			c.Kernels = slices.Grow(c.Kernels, min(n, (len(m.data)-m.pos)/smallest))
			for ; n > 0; n-- {
				c.Kernels = append(c.Kernels, Kernel{})
				if err := m.kernel(&c.Kernels[len(c.Kernels)-1]); err != nil {
					return err
				}
			}
		case "amdhsa.printf":
			for n := m.count(msgArray); n > 0 && m.err == nil; n-- {
				c.PrintfFormats = append(c.PrintfFormats, string(m.str()))
			}
		default:
			m.skip()
		}
	}
	return m.err
}

func (m *metadataReader) kernel(k *Kernel) error {
	m.args, m.hidden, m.end = m.args[:0], m.hidden[:0], 0
	var problem error // reported once the kernel's name is known
	for n := m.count(msgMap); n > 0 && m.err == nil; n-- {
		switch string(m.str()) {
		case ".args":
			for n := m.count(msgArray); n > 0 && m.err == nil; n-- {
				if problem == nil {
					problem = m.arg()
				} else {
					m.skip()
				}
			}
		case ".name":
			k.Name = string(m.str())
		case ".symbol":
			k.symbol = string(m.str())
		case ".kind":
			switch string(m.str()) {
			case "init":
				k.Kind = Init
			case "fini":
				k.Kind = Fini
			}
		case ".kernarg_segment_size":
			k.KernargSize = m.uint()
		case ".kernarg_segment_align":
			k.KernargAlign = m.uint()
		case ".max_flat_workgroup_size":
			k.MaxWorkgroupSize = m.uint()
		case ".reqd_workgroup_size":
			if m.count(msgArray) != 3 {
				m.fail("expected three sizes")
			}
			k.RequiredWorkgroupSize = [3]uint32{m.uint(), m.uint(), m.uint()}
		case ".uniform_work_group_size":
			k.UniformWorkgroups = m.uint() != 0
		case ".uses_dynamic_stack":
			k.DynamicStack = m.uint() != 0
		case ".sgpr_count":
			k.SGPRs = m.uint()
		case ".vgpr_count":
			k.VGPRs = m.uint()
		case ".agpr_count":
			k.AGPRs = m.uint()
		default:
			m.skip()
		}
	}
	if m.err != nil {
		return m.err
	}
	if problem == nil {
		problem = m.finish(k)
	}
	if problem != nil {
		return fmt.Errorf("kernel %.200q: %w", k.Name, problem)
	}
	return nil
}

// finish checks what was read of a kernel, and gives it its arguments.
func (m *metadataReader) finish(k *Kernel) error {
	switch {
	case k.Name == "" || k.symbol == "":
		return invalid("its metadata lacks a name or a symbol")
	case k.KernargSize > MaxKernargSize:
		return tooLarge("its argument block", uint64(k.KernargSize), MaxKernargSize)
	case m.end > uint64(k.KernargSize):
		return invalid("its arguments end at byte %d of a block of %d", m.end, k.KernargSize)
	case k.KernargAlign&(k.KernargAlign-1) != 0 || k.KernargAlign > pageSize:
		return invalid("its argument block has alignment %d", k.KernargAlign)
	case k.MaxWorkgroupSize == 0 || k.MaxWorkgroupSize > maxWorkgroupSize:
		return invalid("its largest workgroup is %d", k.MaxWorkgroupSize)
	}
	k.KernargAlign = max(k.KernargAlign, minKernargAlign)
	if len(m.args) > 0 {
		k.Args = slices.Clone(m.args)
		last := k.Args[len(k.Args)-1]
		k.ExplicitSize = last.Offset + last.Size
	}
	k.planHidden(m.hidden)
	return nil
}

// arg reads one argument. It leaves errors in the encoding to m.err.
func (m *metadataReader) arg() error {
	var a Arg
	var kind []byte
	n := m.count(msgMap)
	// Nearly all of a note is these three keys, in this order.
	if n > 0 && m.accept("\xa7.offset") {
		a.Offset, n = m.uint(), n-1
	}
	if n > 0 && m.accept("\xa5.size") {
		a.Size, n = m.uint(), n-1
	}
	if n > 0 && m.accept("\xab.value_kind") {
		kind, n = m.str(), n-1
	}
	for ; n > 0 && m.err == nil; n-- {
		switch string(m.str()) {
		case ".offset":
			a.Offset = m.uint()
		case ".size":
			a.Size = m.uint()
		case ".value_kind":
			kind = m.str()
		case ".name":
			a.Name = string(m.str())
		case ".type_name":
			a.TypeName = string(m.str())
		case ".pointee_align":
			a.PointeeAlign = m.uint()
		default:
			m.skip()
		}
	}
	if uint64(a.Offset) < m.end {
		return invalid("its argument at offset %d overlaps the one before", a.Offset)
	}
	m.end = uint64(a.Offset) + uint64(a.Size)
	if name, ok := bytes.CutPrefix(kind, []byte("hidden_")); ok {
		return m.hiddenArg(name, a)
	}
	size := a.Size
	switch string(kind) {
	case "by_value":
		a.Kind = ByValue
	case "global_buffer":
		a.Kind, size = GlobalBuffer, 8
	case "dynamic_shared_pointer":
		a.Kind, size = DynamicSharedPointer, 4
	case "image", "sampler", "pipe", "queue":
		a.Kind = Opaque
	default:
		return invalid("its argument at offset %d is of kind %.40q", a.Offset, kind)
	}
	switch {
	case a.Size != size:
		return invalid("its pointer at offset %d has %s", a.Offset, plural.Of(a.Size, "byte"))
	case len(m.hidden) > 0:
		return unsupported("an explicit argument at offset %d, after hidden ones", a.Offset)
	}
	m.args = append(m.args, a)
	return nil
}

func (m *metadataReader) hiddenArg(name []byte, a Arg) error {
	if string(name) == "none" {
		return nil
	}
	// They come in the table's order, so the search mostly ends at once.
	next := 0
	if n := len(m.hidden); n > 0 {
		next = int(m.hidden[n-1].field) + 1
	}
	for i := range hiddenFields {
		field := uint(next+i) % uint(len(hiddenFields))
		f := &hiddenFields[field]
		if f.name != string(name) {
			continue
		}
		if a.Size != f.size {
			return invalid("its hidden_%s has %s, not %d", f.name, plural.Of(a.Size, "byte"), f.size)
		}
		m.hidden = append(m.hidden, hiddenArg{uint8(field), a.Offset})
		return nil
	}
	return unsupported("the hidden argument hidden_%.40s is newer than this loader", name)
}
