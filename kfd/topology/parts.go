package topology

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
)

// A Heap is the kind of a memory bank.
type Heap int

// Heaps, numbered as KFD's heap_type.
const (
	HeapSystem      Heap = 0 // the host's memory
	HeapPublicVRAM  Heap = 1 // the CPU can reach all of it
	HeapPrivateVRAM Heap = 2 // the CPU can reach only a small window of it
)

// String returns a name such as "public VRAM".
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

// A Bank is one region of a node's memory.
type Bank struct {
	Heap       Heap
	Size       uint64     // bytes
	Properties Properties // the bank's properties file
}

// Banks reads the node's memory banks.
func (n *Node) Banks() ([]Bank, error) {
	if n.banks != nil {
		return slices.Clone(n.banks), nil
	}
	return readParts(n, "mem_banks", func(p Properties) Bank {
		return Bank{Heap(p.Int("heap_type")), p.Uint("size_in_bytes"), p}
	})
}

// A Cache is one instance of a cache. A GPU has hundreds.
type Cache struct {
	Level       int        // 1 for L1, and so on
	Size        uint64     // bytes
	LineSize    int        // bytes; 0 where the kernel does not say
	Data        bool       // it caches data
	Instruction bool       // it caches instructions
	Properties  Properties // the cache's properties file
}

func newCache(p Properties) Cache {
	const data, instruction = 1, 2 // HSA_CACHE_TYPE_*
	kind := p.Uint("type")
	return Cache{p.Int("level"), p.Uint("size") << 10, p.Int("cache_line_size"), kind&data != 0, kind&instruction != 0, p}
}

// Caches reads all of the node's caches.
func (n *Node) Caches() ([]Cache, error) { return readParts(n, "caches", newCache) }

// DataCaches returns the first data cache of each level, lowest level first:
// the sizes that ROCr reports. It reads a handful of files, not all.
func (n *Node) DataCaches() ([]Cache, error) {
	ids, err := n.cacheIDs()
	if err != nil {
		return nil, err
	}
	// The kernel lists every first-level cache before the few of higher levels.
	// So look for one at the front, and for the rest at the back.
	first := map[int]Cache{}
	for len(ids) > 0 {
		var id int
		_, fromBack := first[1]
		if fromBack {
			id, ids = ids[len(ids)-1], ids[:len(ids)-1]
		} else {
			id, ids = ids[0], ids[1:]
		}
		p, err := n.readPart("caches", id)
		if err != nil {
			return nil, err
		}
		c := newCache(p)
		if fromBack && c.Level == 1 {
			break
		}
		if _, seen := first[c.Level]; c.Data && !c.Instruction && (fromBack || !seen) {
			first[c.Level] = c
		}
	}
	return slices.SortedFunc(maps.Values(first), func(a, b Cache) int { return a.Level - b.Level }), nil
}

// cacheIDs spares listing hundreds of entries where the node's count of them
// proves right, as a kernel's always does.
func (n *Node) cacheIDs() ([]int, error) {
	const plausible = 1 << 12
	count := n.Properties.Int("caches_count")
	has := func(id int) bool { return exists(n.tree, n.path("caches/"+strconv.Itoa(id)+"/properties")) }
	if count <= 0 || count > plausible || !has(count-1) || has(count) {
		return n.partIDs("caches")
	}
	ids := make([]int, count)
	for i := range ids {
		ids[i] = i
	}
	return ids, nil
}

// A LinkType is the kind of bus between two nodes.
type LinkType int

// The link types of GPUs, numbered as in kfd_sysfs.h.
const (
	LinkPCIe LinkType = 2
	LinkXGMI LinkType = 11
)

// String returns a name such as "PCIe".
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

// Link flags, as in kfd_sysfs.h. The other flags have meaning only if LinkEnabled is
// set.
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
	From, To     int // node IDs; the far end may be hidden, or absent from a snapshot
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

// readParts reads the numbered entries of one of a node's directories.
func readParts[T any](n *Node, dir string, convert func(Properties) T) ([]T, error) {
	ids, err := n.partIDs(dir)
	if err != nil {
		return nil, err
	}
	parts := slices.Grow([]T(nil), len(ids))
	for _, id := range ids {
		p, err := n.readPart(dir, id)
		if err != nil {
			return nil, err
		}
		if p != nil {
			parts = append(parts, convert(p))
		}
	}
	return parts, nil
}

// partIDs goes by what exists, as captures often hold fewer entries than the
// node's count says.
func (n *Node) partIDs(dir string) ([]int, error) {
	ids, err := numberedEntries(n.tree, n.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return ids, err
}

// neededKey names a key of each kind of entry without which it would be
// misread: the last that matters of those that every kernel prints.
var neededKey = map[string]string{"mem_banks": "size_in_bytes", "caches": "size", "io_links": "node_to", "p2p_links": "node_to"}

// readPart returns nil for an entry that is gone or withheld, as a CPU's link
// to a GPU is along with that GPU.
func (n *Node) readPart(dir string, id int) (Properties, error) {
	name := n.path(dir + "/" + strconv.Itoa(id) + "/properties")
	p, err := readProperties(n.tree, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	if _, ok := p.Lookup(neededKey[dir]); !ok && err == nil {
		err = damaged(n.tree, name, max(len(p), 1), neededKey[dir]+" is missing; was the file cut short?")
	}
	return p, err
}
