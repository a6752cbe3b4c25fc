package work

import (
	"os"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// maxMappedCode is the most code that the CPU writes to VRAM itself, as it does in
// ROCr (RegionMemory::Freeze). That needs no copy, and so no SDMA queue.
const maxMappedCode = 1 << 20

// maxMappedModules bounds what such code takes of the mappings that Linux allows a
// process. Code that is copied takes next to none.
const maxMappedModules = 256

// codeKind returns the memory for so many bytes of code. A driver without SDMA may be
// an unfinished one, so it is not asked to map VRAM for this.
func (d *Device) codeKind(size int) kfd.MemoryKind {
	canMap := d.gpu.Info().LargeBAR && !d.system.config.NoSDMA
	if canMap && size <= maxMappedCode && d.memory.Regions(kfd.DeviceMapped) < maxMappedModules {
		return kfd.DeviceMapped
	}
	return kfd.Device
}

// AllocCode returns pages of their own for the images of some code objects, and
// the address of each image in them.
func (d *Device) AllocCode(limit Limit, objects ...*loader.CodeObject) (code mem.View, bases []uint64, err error) {
	page := os.Getpagesize()
	size := 0
	for _, o := range objects {
		padding := roundUp(int(o.ImageAlign), page) - page
		size += roundUp(int(o.ImageSize), page) + padding
	}
	code, err = d.AllocWithin(limit, mem.Request{Size: max(size, page), Kind: d.codeKind(size), Role: mem.Code})
	if err != nil {
		return mem.View{}, nil, err
	}
	next := code.Addr
	for _, o := range objects {
		base := roundUp(next, o.ImageAlign)
		bases = append(bases, base)
		next = base + o.ImageSize
	}
	return code, bases, nil
}

// UploadImage writes a code object's image to memory from [Device.AllocCode], or
// queues that. It reads the object's file only inside guard.
func (s *Stream) UploadImage(o *loader.CodeObject, image mem.View, guard func(read func() error) error) error {
	write := func(to []byte) error {
		return guard(func() error { return o.WriteImage(to, image.Addr) })
	}
	if image.Alloc.Kind() == kfd.DeviceMapped {
		return s.dev.writeMapped(image, write)
	}
	data := image
	if zeros := image.Size - int(o.DataSize); zeros > chunkSize { // only a large run is worth a kernel
		data.Size = int(o.DataSize)
		if _, err := s.Fill(InPassing, Whole(image.Slice(data.Size, zeros)), []byte{0}); err != nil {
			return err
		}
	}
	if data.Size == 0 {
		return nil
	}
	return s.uploadChunk(InPassing, Whole(data), write)
}

// writeMapped fills VRAM that the CPU maps, and returns once the bytes have arrived.
func (d *Device) writeMapped(to mem.View, write func([]byte) error) error {
	data := make([]byte, to.Size)
	if err := write(data); err != nil {
		return err
	}
	d.system.process.Driver().WriteVRAM(to.Bytes(), data)
	return nil
}

func roundUp[T int | uint64](n, unit T) T { return (n + unit - 1) / unit * unit }
