package linuxkpi

import (
	"bytes"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing/fstest"

	"github.com/gokfd/gokfd/internal/freebsd"
)

// Sysctl implements [freebsd.Syscalls]. linuxkpi makes a string leaf of each
// sysfs attribute: one page at most, without the final newline.
func (k *Kernel) Sysctl(name string) ([]byte, freebsd.Errno) {
	const maxText = 4094
	rest, ok := strings.CutPrefix(name, "sys.class.kfd.kfd.topology.")
	if !ok || strings.Contains(rest, "/") {
		return nil, freebsd.ENOENT
	}
	path := strings.ReplaceAll(rest, ".", "/")
	switch info, err := fs.Stat(k.linux.Topology(), path); {
	case err != nil:
		return nil, freebsd.ENOENT
	case info.IsDir():
		return nil, freebsd.EISDIR
	}
	text, _ := fs.ReadFile(k.linux.Topology(), path) // a handler that fails reads as empty
	text = bytes.TrimSuffix(text, []byte("\n"))
	return append(bytes.Clone(text[:min(len(text), maxText)]), 0), 0
}

// Root implements [freebsd.Syscalls]. It holds only /dev.
func (k *Kernel) Root() fs.FS { return k.root() }

func (k *Kernel) devfs() fs.FS {
	node := &fstest.MapFile{Mode: fs.ModeDevice | fs.ModeCharDevice | 0o660}
	root := fstest.MapFS{}
	if k.config.NodeDirectory {
		for minor := range 256 {
			root[fmt.Sprintf("dev/kfd/%d", minor)] = node
		}
	} else {
		root["dev/kfd"] = node
	}
	for _, gpu := range k.gpus() {
		root[fmt.Sprintf("dev/drm/%d", gpu.renderMinor)] = node
		if !k.config.NoRenderAlias {
			root[fmt.Sprintf("dev/dri/renderD%d", gpu.renderMinor)] = node
		}
	}
	return root
}

type gpu struct{ id, renderMinor, target int }

func (k *Kernel) gpus() (gpus []gpu) {
	for n := 0; ; n++ {
		text, e := k.Sysctl(fmt.Sprintf("sys.class.kfd.kfd.topology.nodes.%d.gpu_id", n))
		if e != 0 {
			return gpus
		}
		id, _ := strconv.Atoi(strings.TrimSuffix(string(text), "\x00"))
		if id == 0 {
			continue
		}
		text, _ = k.Sysctl(fmt.Sprintf("sys.class.kfd.kfd.topology.nodes.%d.properties", n))
		property := func(key string) (value int) {
			_, rest, _ := strings.Cut(string(text), key+" ")
			_, _ = fmt.Sscanf(rest, "%d", &value) // 0 if absent
			return value
		}
		gpus = append(gpus, gpu{id, property("drm_render_minor"), property("gfx_target_version")})
	}
}
