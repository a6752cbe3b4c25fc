// Package topology finds AMD GPUs by reading the tree of small text files in which
// the driver describes a machine. The driver is KFD, the Kernel Fusion Driver, which
// is the compute half of amdgpu. Reading the tree opens no device, so it neither
// wakes a GPU nor needs permission to use one.
//
// [Discover] answers the usual question: which GPUs may this process use, in which
// order, and if none, why not? It gives ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES,
// CUDA_VISIBLE_DEVICES and HSA_OVERRIDE_GFX_VERSION the meaning that they have to
// AMD's own runtimes, ROCr and HIP. [Read] parses a tree with no such policy. A
// [Snapshot] stands in for a machine that is somewhere else. [Node.Usage] says how
// much of a GPU's memory is in use, and how busy and hot it is.
//
// Discover and Read read only what it takes to choose a GPU. Links, caches and names, which
// can run to thousands of files, are read by the methods that return them.
//
// Nothing in this package needs closing. Its results may be shared among goroutines,
// as long as nobody changes them.
//
// # Terms
//
// "The kernel" here means the operating system's. The package also uses these terms:
//
//   - A target such as gfx1100 is a GPU's instruction set. An APU is a processor whose
//     GPU uses system memory.
//   - A compute unit (CU) is CUDA's streaming multiprocessor. An XCC is one compute die
//     of a GPU. A partition is a part of a card that appears as a GPU of its own.
//   - VRAM is a GPU's own memory. GTT (graphics translation table) memory is system
//     memory that the driver lends to a GPU.
//   - The BAR (base address register) is the CPU's window on VRAM.
//   - SDMA (system DMA) engines are the copy engines, and xGMI is AMD's direct link
//     between GPUs.
//   - A render node is a GPU's device file in /dev/dri.
package topology
