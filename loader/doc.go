// Package loader turns the bytes of a compiled AMD GPU program into what a
// dispatch needs: a relocated image, kernel descriptors and argument layouts.
// It does no I/O and knows no device, so it works on any machine.
//
// [Select] picks the code for one GPU out of whatever a compiler wrote: a code
// object (hsaco) of version 4, 5 or 6, a clang offload bundle, plain or
// compressed, several bundles end to end, or a host program or library with a
// .hip_fatbin section. [Entries] lists everything in such a file, and [Bundles]
// does so a bundle at a time.
//
// To run a kernel, copy [CodeObject.WriteImage] into executable GPU memory,
// invalidate the instruction cache, run the [Init] kernels, fill an argument
// block from [Kernel.Args] and [Kernel.WriteHidden], and dispatch the address
// of the image plus [Kernel.DescriptorOffset].
//
// In CUDA's terms, a code object is a cubin and a bundle is a fat binary. A
// work-item is a thread, a workgroup is a block, and a wave or wavefront is a warp.
// LDS, the local data share, is shared memory, and scratch is local memory. The
// image is a code object as it must lie in GPU memory.
//
// Input is not trusted. Parsing takes time and memory in proportion to the
// decompressed size of the file, within the limits below.
package loader

// Limits on input. Exceeding one is an [ErrTooLarge].
const (
	// MaxBundleSize bounds one compressed bundle, after decompression.
	MaxBundleSize = 256 << 20
	// MaxDecompressedSize bounds all compressed bundles of a file together.
	MaxDecompressedSize = 1 << 30
	// MaxImageSize bounds a loaded image, with its zero-filled variables.
	MaxImageSize = 2 << 30
	// MaxKernargSize bounds a kernel's argument block.
	MaxKernargSize = 64 << 10
)
