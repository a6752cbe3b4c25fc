package hsa

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/loader"
)

// A moduleSet holds the modules of a device whose kernels may still run.
type moduleSet struct {
	mu     sync.Mutex         // guards the rest; nothing is locked under it
	orders map[*Module]uint64 // in which they were loaded
	loads  uint64
}

func (s *moduleSet) add(m *Module) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.orders == nil {
		s.orders = make(map[*Module]uint64)
	}
	s.loads++
	s.orders[m] = s.loads
}

func (s *moduleSet) remove(m *Module) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.orders, m)
}

func (s *moduleSet) newestFirst() []*Module {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.orders), func(a, b *Module) int { return cmp.Compare(s.orders[b], s.orders[a]) })
}

// destructModules queues the destructors of the modules that are still loaded.
func (d *Device) destructModules() error {
	var errs []error
	for _, m := range d.modules.newestFirst() {
		err := m.destruct()
		errs = append(errs, err)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) { // the next would stall or fail too
			break
		}
	}
	return errors.Join(errs...)
}

// kernelAt returns the name of the kernel whose descriptor is at addr, or "".
func kernelAt(modules []*Module, addr uint64) string {
	for _, m := range modules {
		if addr < m.memory.Addr || addr >= m.memory.Addr+uint64(m.memory.Size) {
			continue
		}
		for i, o := range m.objects {
			for j := range o.Kernels {
				if m.bases[i]+o.Kernels[j].DescriptorOffset == addr {
					return loader.Demangle(o.Kernels[j].Name)
				}
			}
		}
	}
	return ""
}

// sourceAt returns the function that holds the instruction at pc, and its
// "FILE:LINE". Either is empty if it is not known.
func sourceAt(modules []*Module, pc uint64) (function, source string) {
	for _, m := range modules {
		for i, o := range m.objects {
			if offset := pc - m.bases[i]; offset < o.ImageSize {
				name, source := o.Source(offset)
				return loader.Demangle(name), source
			}
		}
	}
	return "", ""
}
