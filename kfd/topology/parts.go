package topology

import (
	"errors"
	"io/fs"
	"strconv"
)

// A Heap is the kind of a memory bank.
type Heap int

// Heaps, numbered as KFD's heap_type.
const (
	HeapSystem      Heap = 0
	HeapPublicVRAM  Heap = 1 // the CPU can reach all of it
	HeapPrivateVRAM Heap = 2 // behind a small BAR
)

func (h Heap) String() string {
	switch h {
	case HeapSystem:
		return "system"
	case HeapPublicVRAM:
		return "public VRAM"
	case HeapPrivateVRAM:
		return "private VRAM"
	}
	return "heap " + strconv.Itoa(int(h))
}

// A Bank is a node's memory.
type Bank struct {
	Heap       Heap
	Size       uint64 // bytes
	Properties Properties
}

// Banks reads the node's memory banks.
func (n *Node) Banks() ([]Bank, error) {
	return readParts(n, "mem_banks", func(p Properties) Bank {
		return Bank{Heap(p.Int("heap_type")), p.Uint("size_in_bytes"), p}
	})
}

// A Cache is one instance of a cache. A GPU has hundreds.
type Cache struct {
	Level       int
	Size        uint64 // bytes
	LineSize    int    // bytes; 0 where the kernel does not say
	Data        bool
	Instruction bool
	Properties  Properties
}

// Caches reads the node's caches.
func (n *Node) Caches() ([]Cache, error) {
	const data, instruction = 1, 2 // HSA_CACHE_TYPE_*
	return readParts(n, "caches", func(p Properties) Cache {
		kind := p.Uint("type")
		return Cache{p.Int("level"), p.Uint("size") << 10, p.Int("cache_line_size"), kind&data != 0, kind&instruction != 0, p}
	})
}

// A LinkType is the kind of bus between two nodes.
type LinkType int

// The link types of GPUs, numbered as in kfd_sysfs.h.
const (
	LinkPCIe LinkType = 2
	LinkXGMI LinkType = 11
)

func (t LinkType) String() string {
	const hyperTransport, qpi = 1, 5 // between CPUs
	switch t {
	case LinkPCIe:
		return "PCIe"
	case LinkXGMI:
		return "xGMI"
	case hyperTransport:
		return "HyperTransport"
	case qpi:
		return "QPI"
	}
	return "type " + strconv.Itoa(int(t))
}

// LinkFlags says what a link cannot do.
type LinkFlags uint32

// Link flags, as in kfd_sysfs.h. The others count only with LinkEnabled.
const (
	LinkEnabled LinkFlags = 1 << iota
	LinkNonCoherent
	LinkNoAtomics32
	LinkNoAtomics64
	LinkNoPeerDMA
)

// Names returns the names of the flags that are set.
func (f LinkFlags) Names() []string {
	return bitNames(uint32(f), []string{"enabled", "non_coherent", "no_atomics_32", "no_atomics_64", "no_peer_dma"})
}

// A Link leads from one node to another.
type Link struct {
	From, To     int // node IDs; the far end may be hidden, or absent from a capture
	Type         LinkType
	Indirect     bool // it passes through other nodes: one of KFD's p2p_links
	Weight       int  // distance: 20 for one PCIe hop, 15 for one xGMI hop
	MaxBandwidth int  // MB/s; 0 where the kernel does not say
	Flags        LinkFlags
	Properties   Properties
}

// Atomics reports whether 32-bit and 64-bit atomic operations cross the link.
func (l Link) Atomics() bool {
	return l.Flags&LinkEnabled == 0 || l.Flags&(LinkNoAtomics32|LinkNoAtomics64) == 0
}

// Links reads the links that leave the node, the direct ones first.
func (n *Node) Links() ([]Link, error) {
	var all []Link
	for _, dir := range []string{"io_links", "p2p_links"} {
		links, err := readParts(n, dir, func(p Properties) Link {
			return Link{
				From: n.ID, To: p.Int("node_to"), Type: LinkType(p.Int("type")), Indirect: dir == "p2p_links",
				Weight: p.Int("weight"), MaxBandwidth: p.Int("max_bandwidth"), Flags: LinkFlags(p.Uint("flags")), Properties: p,
			}
		})
		if err != nil {
			return nil, err
		}
		all = append(all, links...)
	}
	return all, nil
}

// readParts reads the numbered entries of one of a node's directories. It goes
// by what exists, as captures often hold fewer than the node's count says.
func readParts[T any](n *Node, dir string, convert func(Properties) T) ([]T, error) {
	ids, err := numberedEntries(n.tree, n.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var parts []T
	for _, id := range ids {
		p, err := readProperties(n.tree, n.path(dir+"/"+strconv.Itoa(id)+"/properties"))
		switch {
		case err == nil:
			parts = append(parts, convert(p))
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			// A CPU's link to a GPU is withheld along with that GPU.
		default:
			return nil, err
		}
	}
	return parts, nil
}
