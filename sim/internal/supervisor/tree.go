//go:build linux && (amd64 || arm64)

package supervisor

import (
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/sim/internal/machine"
)

// Names in a tree are absolute paths without their first slash.
const (
	kfdDir      = "sys/devices/virtual/kfd/kfd"
	kfdClassDir = "sys/class/kfd/kfd" // another name for kfdDir
	topologyDir = kfdDir + "/topology"
	usageDir    = kfdDir + "/proc"    // it changes, as do the files of cards
	drmNumbers  = "sys/dev/char/226:" // a directory for each DRM minor

	drmMajor = 226
	kfdMajor = 238 // Linux picks a free one
)

// roots lists what a tree replaces, with all below it. A real GPU is hidden so.
var roots = []string{
	"dev/kfd", "dev/dri", "proc/modules",
	"sys/class/drm", "sys/class/kfd", "sys/devices/virtual/kfd", "sys/module/amdgpu",
}

// A tree holds the files by which programs find a GPU.
type tree struct {
	files    fstest.MapFS // all but the topology
	topology fs.FS
	usage    func() fs.FS      // makes usageDir
	retire   func()            // takes back what ended processes held
	numbers  map[string]uint64 // of the devices
	cards
	standIns
}

func newTree(m *machine.Machine, host fs.FS, usage func() fs.FS, retire func()) *tree {
	t := &tree{files: fstest.MapFS{}, topology: m.Topology(), usage: usage, retire: retire, numbers: map[string]uint64{}}
	text := func(name, format string, args ...any) {
		t.files[name] = &fstest.MapFile{Data: fmt.Appendf(nil, format+"\n", args...), Mode: 0o444}
	}
	dir := func(name string) { t.files[name] = &fstest.MapFile{Mode: fs.ModeDir | 0o555} }
	device := func(name string, major, minor int) {
		t.files[name] = &fstest.MapFile{Mode: fs.ModeDevice | fs.ModeCharDevice | 0o666}
		t.numbers[name] = unix.Mkdev(uint32(major), uint32(minor))
	}

	device("dev/kfd", kfdMajor, 0)
	text(kfdDir+"/dev", "%d:0", kfdMajor)
	dir(topologyDir)
	dir(usageDir)
	dir(kfdClassDir)

	// rocminfo asks lsmod, or reads initstate.
	text("proc/modules", "amdgpu 0 0 - Live 0x0000000000000000")
	text("sys/module/amdgpu/initstate", "live")
	text("sys/module/amdgpu/coresize", "0")
	text("sys/module/amdgpu/refcnt", "0")
	dir("sys/module/amdgpu/holders")
	text("sys/module/amdgpu/parameters/cwsr_enable", "1")
	text("sys/module/amdgpu/parameters/emu_mode", "0")

	for i, gpu := range m.GPUs() {
		render := fmt.Sprint("renderD", gpu.RenderMinor)
		device("dev/dri/"+render, drmMajor, gpu.RenderMinor)
		for _, node := range []string{"sys/class/drm/" + render, fmt.Sprint(drmNumbers, gpu.RenderMinor)} {
			text(node+"/dev", "%d:%d", drmMajor, gpu.RenderMinor)
			for _, name := range []string{"vendor", "device", "revision", "product_name"} {
				if data, err := fs.ReadFile(host, "sys/class/drm/"+render+"/device/"+name); err == nil {
					text(node+"/device/"+name, "%s", bytes.TrimSpace(data))
				}
			}
			for _, block := range gpu.Blocks {
				for _, name := range []string{block.Name, fmt.Sprint(block.ID)} {
					instance := node + "/device/ip_discovery/die/0/" + name + "/0/"
					text(instance+"major", "%d", block.Version/10000)
					text(instance+"minor", "%d", block.Version/100%100)
					text(instance+"revision", "%d", block.Version%100)
				}
			}
			// libdrm takes two nodes with the same card for one GPU.
			dir(fmt.Sprint(node, "/device/drm/card", i))
			dir(node + "/device/drm/" + render)
		}
	}
	t.addCards(m.GPUs(), m.Host(host))
	return t
}

// simulates returns the tree's name for a clean, absolute path, if the path is
// the tree's to answer for. The file need not exist.
func (t *tree) simulates(path string) (name string, ok bool) {
	name, absolute := strings.CutPrefix(path, "/")
	if !absolute {
		return "", false
	}
	if rest, ok := below(name, kfdClassDir); ok {
		return kfdDir + rest, true
	}
	holdsName := func(root string) bool {
		_, ok := below(name, root)
		return ok
	}
	return name, slices.ContainsFunc(roots, holdsName) || slices.ContainsFunc(t.cardDirs, holdsName) || strings.HasPrefix(name, drmNumbers)
}

// below reports whether name is dir or lies in it, and returns what follows dir.
func below(name, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(name, dir)
	return rest, ok && (rest == "" || rest[0] == '/')
}

// Open implements [fs.FS].
func (t *tree) Open(name string) (fs.File, error) {
	if rest, ok := below(name, topologyDir); ok {
		return t.topology.Open(path.Clean("." + rest))
	}
	if rest, ok := below(name, usageDir); ok {
		return t.usage().Open(path.Clean("." + rest))
	}
	if source, ok := t.cardFiles[name]; ok {
		t.retire()
		return t.host.Open(source)
	}
	return t.files.Open(name)
}

// changes reports whether a file's text, or a directory's entries, can change.
func (t *tree) changes(name string) bool {
	_, ofProcess := below(name, usageDir)
	_, ofCard := t.cardFiles[name]
	return ofProcess || ofCard
}

func isDevice(info fs.FileInfo) bool { return info.Mode()&fs.ModeDevice != 0 }
