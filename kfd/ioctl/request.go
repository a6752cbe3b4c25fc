// Package ioctl is the binary interface of AMD's Kernel Fusion Driver (KFD), the
// compute half of the amdgpu driver. It also has [Driver], through which gokfd makes
// all its calls to the operating system's kernel or to the simulator. The package
// owns nothing that a call creates: package kfd has handles that do.
//
// The structs, constants and request numbers are generated from the headers of
// Linux 7.3 (KFD 1.23). Constants keep the kernel's spelling, and a field's
// `c` tag gives its name in C. A field that holds an address must point to
// memory that is mapped or pinned: see [runtime.Pinner].
//
// Every name from Linux 6.12 (KFD 1.17) keeps the value that it had there. Later
// changes appear as follows:
//
//   - A pad that has become an input is still the field Pad, and a method has
//     the new name: [CreateQueueArgs.MetadataRingSize].
//   - A constant that has changed, such as [KFD_IOCTL_MINOR_VERSION], has its
//     new value under a second name that ends in _LINUX_7_3.
//   - A field that has been added has a `since` tag, and older kernels do not
//     set it. No request has changed its number or its size.
//
// A kernel answers a request that it does not have with ENOTTY.
//
// The kernel's names use these abbreviations: AQL (Architected Queuing Language, the
// packets that launch GPU kernels), CU (compute unit), DRM (Direct Rendering
// Manager, the graphics interface), GTT (graphics translation table, for host
// memory), LDS (local data share, CUDA's shared memory), SDMA (system DMA, the copy
// engines), SMI (system management interface), SVM (shared virtual memory), VRAM (a
// GPU's own memory) and xGMI (AMD's link between GPUs).
package ioctl

//go:generate go run ../../internal/cmd/genabi

import (
	"fmt"
	"strings"
)

// A Request is an ioctl request number in the encoding of Linux.
type Request uint32

// The fields of a request number.
const (
	identityMask = 0xffff // group and number, which alone select the handler
	sizeShift    = 16
	linuxMaxSize = 0x3fff
	linuxIn      = 1 << 30 // the kernel reads the argument
	linuxOut     = 1 << 31 // the kernel writes it

	freebsdMaxSize = 0x1fff
	freebsdVoid    = 1 << 29
	freebsdOut     = 1 << 30
	freebsdIn      = 1 << 31
)

// Size returns the size in bytes of the request's argument.
func (r Request) Size() int { return int(r >> sizeShift & linuxMaxSize) }

// FreeBSD returns the request in the encoding of FreeBSD, which swaps the
// direction bits and has one bit less for the size.
func (r Request) FreeBSD() (uint32, error) {
	if r.Size() > freebsdMaxSize {
		return 0, fmt.Errorf("%v: an argument of %d bytes exceeds FreeBSD's limit of %d", r, r.Size(), freebsdMaxSize)
	}
	n := uint32(r) &^ (linuxIn | linuxOut)
	if r&linuxIn != 0 {
		n |= freebsdIn
	}
	if r&linuxOut != 0 {
		n |= freebsdOut
	}
	if r&(linuxIn|linuxOut) == 0 {
		n |= freebsdVoid
	}
	return n, nil
}

// Canonical returns the known request with r's group and number, which is how
// the kernel picks a handler: it ignores direction and size.
func (r Request) Canonical() (known Request, ok bool) {
	known, name := r.lookup()
	return known, name != ""
}

func (r Request) lookup() (Request, string) {
	for _, e := range requestNames {
		if e.req&identityMask == r&identityMask {
			return e.req, e.name
		}
	}
	return r, ""
}

// NewArgs returns a pointer to a zero argument struct for the request, or nil
// if the request is unknown. For a request without an argument it is an empty one.
func (r Request) NewArgs() any {
	known, _ := r.lookup()
	return newArgs(known)
}

// String returns the request's name, "CREATE_QUEUE" or "DRM_IOCTL_VERSION".
func (r Request) String() string {
	if _, name := r.lookup(); name != "" {
		return strings.TrimPrefix(name, "AMDKFD_IOC_")
	}
	return fmt.Sprintf("ioctl %#08x", uint32(r))
}
