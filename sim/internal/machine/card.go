package machine

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/gokfd/gokfd/internal/memfs"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// A card is a PCI device: one GPU, or the partitions of one.
type card struct {
	*profile.Card
	first *gpu // its first partition

	vramHeld, gttHeld uint64 // by every simulated client, KFD's or not
	woken             bool   // by the reading of a sensor
}

// cardOf returns the card of a GPU that is being added.
func (m *Machine) cardOf(g *gpu) *card {
	for _, earlier := range m.gpus {
		if earlier.Card == g.Card {
			return earlier.card
		}
	}
	return &card{Card: g.Card, first: g}
}

// computesInGTT reports whether KFD's VRAM is system memory, as on an APU whose
// memory bank is not the carve-out.
func (c *card) computesInGTT() bool { return c.VRAM == 0 || c.first.APU && c.first.VRAM != c.VRAM }

// account adds an object's bytes, which wrap round to take it out.
func (c *card) account(o *object, bytes uint64) {
	if o.kind != vramMemory || o.counted && c.computesInGTT() {
		c.gttHeld += bytes
	} else {
		c.vramHeld += bytes
	}
}

// Host returns the description's files, and with them each card's directory in
// /sys/bus/pci/devices, whose files follow the machine.
func (m *Machine) Host(described fs.FS) fs.FS {
	host := memfs.New()
	_ = fs.WalkDir(described, ".", func(name string, _ fs.DirEntry, _ error) error { // it is in memory
		text, err := fs.ReadFile(described, name)
		if err == nil {
			host.Add(name, string(text))
		}
		return nil
	})
	for _, g := range m.gpus {
		if g.card.first != g {
			continue
		}
		files := cardFiles{m, g.card, host}
		files.addIdentity()
		files.addMemory()
		files.addPower()
		files.addSensors()
	}
	return host
}

// cardFiles adds a card's files to a tree.
type cardFiles struct {
	m *Machine
	*card
	host *memfs.FS
}

func (f cardFiles) fixed(name, format string, args ...any) {
	f.host.Add(f.Dir()+"/"+name, fmt.Sprintf(format+"\n", args...))
}

// live adds a file of one value. read runs under the machine's lock.
func (f cardFiles) live(name string, read func() (any, error)) {
	f.host.AddLive(f.Dir()+"/"+name, func() (string, error) {
		f.m.mu.Lock()
		defer f.m.mu.Unlock()
		value, err := read()
		return fmt.Sprintln(value), err
	})
}

func (f cardFiles) addIdentity() {
	vendor, device := f.first.Properties["vendor_id"], f.first.Properties["device_id"]
	f.host.Add("sys/bus/pci/drivers/amdgpu/"+f.Address, "") // a link, on Linux
	f.fixed("vendor", "%#04x", vendor)
	f.fixed("device", "%#04x", device)
	f.fixed("revision", "%#02x", f.first.PCIRevision)
	f.fixed("uevent", "DRIVER=amdgpu\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s", vendor, device, f.Address)
}

// addMemory answers for amdgpu_vram_mgr.c and amdgpu_gtt_mgr.c.
func (f cardFiles) addMemory() {
	gttTotal := func() uint64 { return cmp.Or(f.GTT, f.m.gttLimit()) }
	desktop := func(inGTT bool) uint64 {
		if inGTT != f.computesInGTT() {
			return 0
		}
		return f.m.knobs.DesktopBytes
	}
	f.live("mem_info_gtt_total", func() (any, error) { return gttTotal(), nil })
	f.live("mem_info_gtt_used", func() (any, error) { return min(f.GTTUsed+f.gttHeld+desktop(true), gttTotal()), nil })
	if f.VRAM == 0 {
		return
	}
	f.fixed("mem_info_vram_total", "%d", f.VRAM)
	f.live("mem_info_vram_used", func() (any, error) { return min(f.VRAMUsed+f.vramHeld+desktop(false), f.VRAM), nil })
}

func (f cardFiles) addPower() {
	f.fixed("power/autosuspend_delay_ms", "5000")
	f.live("power/control", func() (any, error) {
		if f.alwaysOn() {
			return "on", nil
		}
		return "auto", nil
	})
	f.live("power/runtime_status", func() (any, error) {
		if f.asleep() {
			return "suspended", nil
		}
		return "active", nil
	})
}

func (f cardFiles) alwaysOn() bool { return f.m.knobs.AlwaysOn>>f.first.index&1 != 0 }

func (f cardFiles) asleep() bool {
	sleepy := f.Asleep || f.m.forbidden(f.first) || f.m.knobs.Asleep>>f.first.index&1 != 0
	binds := func(v *vm) bool { return v.gpu.card == f.card && v.awake }
	bound := slices.ContainsFunc(f.m.processes, func(p *Process) bool { return slices.ContainsFunc(p.vms, binds) })
	return sleepy && !f.alwaysOn() && !f.woken && !bound
}

// addSensors answers for amdgpu_pm.c.
func (f cardFiles) addSensors() {
	labels := map[string]string{"temp1": "edge", "temp2": "junction", "temp3": "mem", "power1": "PPT", "freq1": "sclk", "freq2": "mclk"}
	levels := map[string]string{profile.ShaderClockFile: "pp_dpm_sclk", profile.MemoryClockFile: "pp_dpm_mclk"}
	for name := range f.Sensors {
		f.sensor(name, func() any { return f.measure(name) })
		channel, _, _ := strings.Cut(path.Base(name), "_")
		if label := labels[channel]; label != "" {
			f.fixed(f.Monitor+"/name", "amdgpu")
			f.fixed(f.Monitor+"/"+channel+"_label", "%s", label)
		}
		if file := levels[path.Base(name)]; file != "" {
			f.sensor(file, func() any { return fmt.Sprintf("0: %dMhz *", f.measure(name)/1e6) })
		}
	}
	for name, text := range f.Levels {
		f.sensor(name, func() any { return strings.TrimSpace(text) })
	}
}

// sensor adds a file that needs the card awake. Linux 7.3 refuses to wake it.
func (f cardFiles) sensor(name string, read func() any) {
	f.live(name, func() (any, error) {
		if !f.asleep() {
			return read(), nil
		}
		if f.m.linux73() {
			return nil, syscall.EBUSY
		}
		f.woken = true
		f.m.log("%v: woken by a read of %s", f.first, name)
		return read(), nil
	})
}

// measure returns a sensor's value. While a kernel runs, the load and the
// shaders' clock are at their highest.
func (f cardFiles) measure(name string) int64 {
	running := slices.ContainsFunc(f.m.queues, func(q *queue) bool { return q.vm.gpu.card == f.card && q.kernel != nil })
	switch {
	case running && name == profile.BusyFile:
		return 100
	case running && path.Base(name) == profile.ShaderClockFile:
		return int64(f.first.Properties["max_engine_clk_fcompute"]) * 1e6
	}
	return f.Sensors[name]
}
