package topology

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// WriteSnapshot writes a description of src as text, for a bug report, which
// [ParseSnapshot] reads. It holds the topology, which device files exist, the
// names and versions of the hardware and the kernel, and what [Node.Usage] reads
// of each card. Serial numbers are replaced by 1, 2, 3 and so on, so that equal
// ones stay equal.
//
// A machine with no KFD has a snapshot too, which gives the same diagnosis.
func WriteSnapshot(w io.Writer, src Source) error {
	tree := src.Topology()
	nodes, err := Read(tree)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s := saver{Writer: bufio.NewWriter(w), standIns: map[string]int{}}
	fmt.Fprint(s, "A KFD topology, saved by gokfd. Serial numbers are replaced.\nTo read it: kfdinfo -topology FILE\n\n")
	header := fmt.Sprintf("version %d\n", snapshotVersion)
	k := ReadKernel(src)
	if k.Err != nil {
		fmt.Fprintf(s, "When it was saved: %s\n\n", printable(k.Err.Error()))
	}
	if k.Major != 0 {
		header += fmt.Sprintf("kfd_major %d\nkfd_minor %d\n", k.Major, k.Minor)
		if k.XNACK {
			header += "xnack 1\n"
		}
	}
	if isFreeBSD(src) {
		header += "freebsd 1\n"
	}
	s.file(headerFile, header)
	s.copy(tree, "generation_id")
	s.copy(tree, "system_properties")
	for _, n := range nodes {
		s.node(n)
	}
	if src.Host() != nil {
		s.host(src, nodes)
		s.cards(src.Host(), nodes)
	}
	s.file(endFile, "")
	return errors.Join(s.err, s.Flush())
}

type saver struct {
	*bufio.Writer
	standIns map[string]int // for serial numbers
	err      error          // the first file that could not be read
}

func (s *saver) node(n *Node) {
	if errors.Is(n.Err, fs.ErrPermission) {
		s.file(n.path(deniedFile), "")
		return
	}
	for _, name := range []string{"gpu_id", "name", "properties"} {
		s.copy(n.tree, n.path(name))
	}
	for _, dir := range []string{"mem_banks", "caches", "io_links", "p2p_links"} {
		ids, err := n.partIDs(dir)
		s.note(err)
		for _, id := range ids {
			s.copy(n.tree, n.path(dir+"/"+strconv.Itoa(id)+"/properties"))
		}
	}
}

// host saves what discovery and naming look at outside the topology.
func (s *saver) host(src Source, nodes []*Node) {
	host := src.Host()
	marks := []string{"dev/kfd", "dev/dxg"}
	for _, card := range boundCards(host) {
		marks = append(marks, amdgpuDriverDir+"/"+card)
	}
	names := []string{releaseFile, amdgpuVersionFile}
	saved := map[int]bool{}
	for _, n := range nodes {
		if n.IsGPU() && n.Err == nil && !saved[n.RenderMinor] {
			saved[n.RenderMinor] = true
			marks = append(marks, n.RenderNode()[1:])
			names = append(names, n.deviceFile("revision"))
			s.file(hostDir+"/"+n.deviceFile("product_name"), n.ProductName(src))
		}
	}
	for _, name := range marks {
		if !missing(host, name) {
			s.file(hostDir+"/"+name, "")
		}
	}
	for _, name := range names {
		if text := readName(host, name); text != "" {
			s.file(hostDir+"/"+name, text)
		}
	}
	// These two stand for their directories.
	for _, dir := range []string{"sys/bus/pci", amdgpuModuleDir} {
		if exists(host, dir) {
			s.file(hostDir+"/"+dir+"/present", "")
		}
	}
	s.file(hostDir+"/proc/cpuinfo", "model name : "+cpuModel(host))
}

// cards saves the very files that [Node.Usage] reads, and so wakes no GPU either.
// Of the processes it keeps only each partition's sum.
func (s *saver) cards(host fs.FS, nodes []*Node) {
	saved := map[PCIAddress]bool{}
	for _, n := range nodes {
		c := n.card(host)
		if c == nil {
			continue
		}
		u, _ := c.memoryUsage(n)
		if u.Partition && u.MemoryUsed != nil {
			s.file(n.path(heldFile), strconv.FormatUint(*u.MemoryUsed, 10))
		}
		if !saved[c.address] {
			saved[c.address] = true
			c.onRead = func(name, text string) { s.file(hostDir+"/"+name, text) }
			c.usage(n)
		}
	}
}

func (s *saver) copy(fsys fs.FS, name string) {
	text, err := readText(fsys, name)
	if s.note(err); err == nil {
		s.file(name, text)
	}
}

func (s *saver) note(err error) {
	if s.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		s.err = err
	}
}

func (s *saver) file(name, text string) {
	fmt.Fprintf(s, "-- %s --\n", name)
	for line := range strings.Lines(text) {
		line = printable(oneLine(line))
		key, value, _ := strings.Cut(line, " ")
		if isSerial(key) && value != "0" && strings.HasSuffix(name, "properties") {
			if s.standIns[value] == 0 {
				s.standIns[value] = len(s.standIns) + 1
			}
			line = key + " " + strconv.Itoa(s.standIns[value])
		}
		if _, _, looksLikeMarker := new(archive).startOfFile(strings.TrimLeft(line, "> ")); looksLikeMarker {
			line = "?" + line
		}
		fmt.Fprintln(s, line)
	}
}

// isSerial also catches the likely names of keys yet to come. A hive's id is
// the serial number of one of its GPUs.
func isSerial(key string) bool {
	return key == "hive_id" || strings.Contains(key, "unique") || strings.Contains(key, "serial") || strings.Contains(key, "uuid")
}
