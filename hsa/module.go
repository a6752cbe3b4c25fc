package hsa

import (
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/gokfd/gokfd/hsa/internal/hostcall"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/mapfile"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/plural"
	"github.com/gokfd/gokfd/loader"
)

// A Module is code and variables, loaded on one device. It comes from [Device.Load],
// and the zero value is not usable. The runtime owns it until [Module.Free] or
// [Runtime.Close]. It is safe for concurrent use.
type Module struct {
	dev     *Device
	objects []*loader.CodeObject
	bases   []uint64 // the address of each object's image
	memory  mem.View
	formats []hostcall.Formats // of each object

	mu          sync.Mutex // guards destructors, and is held while they are queued
	destructors []*Kernel  // those still to be queued
}

// Load loads compiled code and runs its constructors. code is a code object (an
// hsaco file, like a cubin), an offload bundle (like a fat binary), or a host
// program or library that holds code for the device. Load does not keep the slice.
//
// The code may be queued behind the device's earlier uploads. If one of those is
// waiting for a long kernel, Load then waits too.
func (d *Device) Load(code []byte) (*Module, error) {
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	return d.loadFrom(&mapfile.File{Data: code})
}

// LoadFile is like [Device.Load] for a file. It maps the file and reads only the
// device's code, which suits libraries of gigabytes. It fails if the file is written
// to during the call. Afterwards the file may be changed or removed.
func (d *Device) LoadFile(path string) (*Module, error) {
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	file, err := mapfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	m, err := d.loadFrom(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func (d *Device) loadFrom(file *mapfile.File) (*Module, error) {
	var objects []*loader.CodeObject
	err := file.Guard(func() (err error) {
		objects, err = loader.SelectMapped(file.Data, d.target, file.Shed)
		return err
	})
	if err != nil {
		return nil, d.explainOverride(err)
	}
	defer func() {
		for _, o := range objects {
			o.Release()
		}
	}()
	return d.load(objects, file)
}

// explainOverride adds to a failed choice of code the override that is in force,
// or else one that would let the file load.
func (d *Device) explainOverride(err error) error {
	if d.node.OverrideBy != "" {
		return fmt.Errorf("%w (%s makes this %v pass for %v)", err, d.node.OverrideBy, d.node.Target, d.node.Override)
	}
	wrong, isWrongTarget := errors.AsType[*loader.TargetError](err)
	donor := gfx.ByName(d.target.Processor).Donor()
	if !isWrongTarget || donor == nil {
		return err
	}
	overridden := d.target
	overridden.Processor = donor.Name
	for _, have := range wrong.Have {
		if have.RunsOn(overridden) {
			return fmt.Errorf("%w, or set HSA_OVERRIDE_GFX_VERSION=%s to run the code for %s", err, donor.Override(), donor.Name)
		}
	}
	return err
}

func (d *Device) load(objects []*loader.CodeObject, file *mapfile.File) (*Module, error) {
	s, err := d.work.PromptStream(work.InPassing)
	if err != nil {
		return nil, err
	}
	m := &Module{dev: d, objects: objects}
	m.memory, m.bases, err = d.work.AllocCode(work.InPassing, objects...)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		m.formats = append(m.formats, hostcall.NewFormats(o.PrintfFormats))
	}
	d.modules.add(m)
	if err := m.install(s, file); err != nil {
		d.rt.work.Unpin(m.memory.Alloc) // unlike Free, this never waits for the driver
		m.unlistLater()
		return nil, err
	}
	return m, nil
}

// install follows ROCr: copy, wait, invalidate the caches, wait.
func (m *Module) install(s *work.Stream, file *mapfile.File) error {
	constructors, err := m.kernelsOfKind(loader.Init)
	if err != nil {
		return err
	}
	destructors, err := m.kernelsOfKind(loader.Fini)
	if err != nil {
		return err
	}
	for i, o := range m.objects {
		image := m.memory.Slice(int(m.bases[i]-m.memory.Addr), int(o.ImageSize))
		if err := s.UploadImage(o, image, file.Guard); err != nil {
			return err
		}
		m.dev.rt.notes().Code(m.bases[i], peek.DebugFile(o))
	}
	// Even if the CPU has written the images, this has each stream's next kernel acquire.
	if err := s.Sync(work.InPassing, "uploading code"); err != nil {
		return err
	}
	if err := s.InvalidateCode(work.InPassing); err != nil {
		return err
	}
	for _, k := range constructors {
		if err := k.launchOnce(s); err != nil {
			return err
		}
	}
	if err := s.Sync(work.InPassing, "running the module's constructors"); err != nil {
		return err
	}
	m.destructors = destructors
	return nil
}

func (m *Module) kernelsOfKind(kind loader.KernelKind) (kernels []*Kernel, err error) {
	for i, o := range m.objects {
		for j := range o.Kernels {
			if o.Kernels[j].Kind != kind {
				continue
			}
			k, err := m.newKernel(i, &o.Kernels[j])
			if err != nil {
				return nil, err
			}
			kernels = append(kernels, k)
		}
	}
	return kernels, nil
}

// launchOnce queues a constructor or a destructor, as one work-item.
func (k *Kernel) launchOnce(s *work.Stream) error {
	if err := s.Launch(work.InPassing, &k.work, Cover(1, 1).asRange(), new(kernarg.Values)); err != nil {
		return k.launchError(err)
	}
	return nil
}

// destruct queues the module's destructors behind all the device's work. After a
// failure, another call goes on with those that are left.
func (m *Module) destruct() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.destructors) == 0 || m.dev.Err() != nil {
		return nil
	}
	s, err := m.dev.work.StreamAfterAll()
	if err != nil {
		return err
	}
	total := len(m.destructors)
	for queued := range total {
		err := m.destructors[0].launchOnce(s)
		if errors.Is(err, errors.ErrUnsupported) {
			m.destructors = nil // they can never run
		}
		if err != nil {
			return partial(queued, total, "destructors", err)
		}
		m.destructors = m.destructors[1:]
	}
	return nil
}

// Free unloads the module, without waiting. Work already queued may still use
// it: its destructors run, and its memory goes, when that work is done. If there
// is no room to queue the destructors, it fails and the module stays loaded.
func (m *Module) Free() error {
	if m.isNil() {
		return errNilModule
	}
	if err := m.dev.enterEvenIfStopped(); err != nil {
		return err
	}
	defer m.dev.leave()
	err := m.destruct()
	switch {
	case err == nil || is[*Fault](err):
		return m.remove()
	case errors.Is(err, errors.ErrUnsupported):
		return errors.Join(err, m.remove())
	}
	return err
}

var errNilModule = invalid("the module is nil or was not made by Device.Load")

func (m *Module) isNil() bool { return m == nil || m.dev == nil }

func (m *Module) remove() error {
	first := m.dev.rt.work.Free(m.memory.Alloc)
	if !first {
		return work.ErrModuleFreed
	}
	m.unlistLater()
	return nil
}

// unlistLater leaves the module listed while its kernels may run, so that a fault
// can name them.
func (m *Module) unlistLater() {
	m.dev.work.AfterWork(func() { m.dev.modules.remove(m) })
}

func (m *Module) check() error {
	switch {
	case m.isNil():
		return errNilModule
	case !m.dev.rt.work.Running():
		return work.ErrRuntimeClosed
	case m.memory.Alloc.Freed():
		return work.ErrModuleFreed
	}
	return nil
}

// Kernel finds a kernel by its linker name, or by as much of its C++ name as
// tells it from the others: "ns::scale" or "ns::scale<float>(float*, int)".
//
// Several translation units of a library may define one name. Definitions that are
// sure to behave alike count as one kernel. Otherwise "scale@2" picks the kernel of
// the second unit: see [loader.FindKernel].
func (m *Module) Kernel(name string) (*Kernel, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	i, k, err := loader.FindKernel(m.objects, name)
	if err != nil {
		return nil, err
	}
	kernel, err := m.newKernel(i, k)
	if err != nil {
		return nil, err
	}
	return kernel, nil
}

// Kernels yields every kernel of every translation unit, in the file's order. It
// leaves out constructors and destructors, which the runtime launches itself. It
// includes kernels that [Module.Kernel] refuses, such as one that takes an image,
// and launching such a kernel returns the same error. A freed module has no kernels.
func (m *Module) Kernels() iter.Seq[*Kernel] {
	return func(yield func(*Kernel) bool) {
		if m.check() != nil {
			return
		}
		for i, o := range m.objects {
			for j := range o.Kernels {
				if o.Kernels[j].Kind != loader.Normal {
					continue
				}
				k, _ := m.newKernel(i, &o.Kernels[j]) // k keeps the error
				if !yield(k) {
					return
				}
			}
		}
	}
}

// Unit returns the number of the kernel's translation unit, counted from 1. It is
// the number that [Module.Kernel] and [Variable] accept in a name such as "scale@2".
func (k *Kernel) Unit() int {
	if k.isNil() {
		return 0
	}
	return k.unit
}

// Variable returns a module's __device__, __constant__ or __managed__ variable as a
// buffer. The variable's size must be a multiple of T's. The module owns the memory,
// so the buffer cannot be freed and is valid as long as the module is.
//
// The name is written as for [Module.Kernel]. Each translation unit that defines the
// variable has storage of its own.
func Variable[T any](m *Module, name string) (*Buffer[T], error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	elem, err := elementSize[T]()
	if err != nil {
		return nil, err
	}
	i, v, err := loader.FindVariable(m.objects, name)
	if err != nil {
		return nil, err
	}
	if v.Size%uint64(elem) != 0 {
		return nil, invalid("variable %s has %s, which is no multiple of the element's %d", name, plural.Of(v.Size, "byte"), elem)
	}
	return &Buffer[T]{view: mem.View{Alloc: m.memory.Alloc, Addr: m.bases[i] + v.Offset, Size: int(v.Size)}}, nil
}
