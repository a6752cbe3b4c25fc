package topology

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/gokfd/gokfd/internal/gfx"
)

// A GPUUsage says how much all programs together, the desktop included, are using a
// GPU. A figure that the driver does not give is nil.
type GPUUsage struct {
	// MemoryUsed is how many bytes of [Node.VRAM] are taken, and never more than that.
	// Use this figure to decide where to run a job. On an APU it comes from whichever of
	// VRAM and GTT serves compute. On a partition it is what processes hold on that
	// partition alone, which Linux 6.12 undercounts on an MI300A.
	MemoryUsed *uint64

	// Card is the PCI device that the remaining fields describe.
	Card PCIAddress
	// Partition is set if the GPU is only a part of Card, so that the other
	// parts report the same figures.
	Partition bool

	// Asleep is set if the card is suspended to save power. Sensors is then empty.
	Asleep bool
	// SleepsAfter is how long the card idles before it is suspended, or 0 if it
	// never is. Each call of [Node.Usage] that finds it awake can restart that
	// time, so call it less often if the card is to sleep.
	SleepsAfter time.Duration

	// The card's own memory, in bytes. On an APU it is only what the firmware
	// sets aside, and an MI300A has none.
	VRAMUsed, VRAMTotal *uint64
	// The system memory that the driver lends to the card, in bytes.
	GTTUsed, GTTTotal *uint64

	Sensors
}

// Usage reads a GPU's usage from sysfs. src is where the node came from. It needs
// no permission and opens no device. It leaves the sensors of a sleeping card
// alone, since reading one would wake it.
func (n *Node) Usage(src Source) GPUUsage {
	c := n.card(src.Host())
	if c == nil {
		return GPUUsage{}
	}
	return c.usage(n)
}

// MemoryUsage is like [Node.Usage], without the sensors. However often it is called,
// it keeps no card awake.
func (n *Node) MemoryUsage(src Source) GPUUsage {
	c := n.card(src.Host())
	if c == nil {
		return GPUUsage{}
	}
	u, _ := c.memoryUsage(n)
	return u
}

const (
	pciDevicesDir = "sys/bus/pci/devices/"
	gttTotalFile  = "mem_info_gtt_total" // which every device of amdgpu has
)

// A card is the sysfs directory of a GPU's PCI device.
type card struct {
	host    fs.FS
	address PCIAddress
	onRead  func(name, text string) // if not nil, it is given each file that was read
}

// card returns nil for a node that is no GPU, or whose machine cannot be seen.
func (n *Node) card(host fs.FS) *card {
	if host == nil || n.Err != nil || !n.IsGPU() {
		return nil
	}
	// A partition has its number in the place of the function, but a virtual
	// function's is real. The render node is no guide: only that of the first
	// partition belongs to the PCI device.
	c := &card{host: host, address: n.PCI}
	if n.PCI.Function != 0 && gfx.CanPartition(n.Target) && !exists(host, c.path(gttTotalFile)) {
		c.address.Function = 0
	}
	return c
}

func (c *card) path(name string) string { return pciDevicesDir + c.address.String() + "/" + name }

func (c *card) read(name string) (string, error) {
	text, err := readText(c.host, c.path(name))
	if err == nil && c.onRead != nil {
		c.onRead(c.path(name), text)
	}
	return strings.TrimSpace(text), err
}

// number returns nil for a file that is absent, fails or holds something else.
func (c *card) number(name string) *uint64 {
	text, _ := c.read(name)
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return nil
	}
	return &value
}

func (c *card) usage(n *Node) GPUUsage {
	u, awake := c.memoryUsage(n)
	if awake {
		u.Sensors = c.sensors()
	}
	return u
}

// memoryUsage reads the files that never reach the hardware. It also reports
// whether the card is known to be awake, which is the last thing that it reads.
func (c *card) memoryUsage(n *Node) (u GPUUsage, awake bool) {
	u.Card = c.address
	u.GTTUsed, u.GTTTotal = c.pool("mem_info_gtt_used", gttTotalFile)
	u.VRAMUsed, u.VRAMTotal = c.pool("mem_info_vram_used", "mem_info_vram_total")
	u.Partition = c.address != n.PCI || n.isSmallerThanCard(u.VRAMTotal)

	used := u.VRAMUsed
	switch {
	case u.Partition:
		used = n.heldByProcesses(c.host)
	case n.computesInGTT(u.VRAMTotal):
		used = u.GTTUsed
	}
	if used != nil && n.VRAM != 0 {
		u.MemoryUsed = new(min(*used, n.VRAM))
	}

	u.SleepsAfter = c.sleepsAfter()
	status, err := c.read("power/runtime_status")
	u.Asleep = status == "suspended" || status == "suspending"
	// A kernel that is built without power management lacks the file.
	awake = status == "active" || status == "unsupported" || errors.Is(err, fs.ErrNotExist)
	return u, awake
}

// pool reads one kind of memory. A total of 0 means that the card has none.
func (c *card) pool(usedFile, totalFile string) (used, total *uint64) {
	total = c.number(totalFile)
	if total != nil && *total == 0 {
		return nil, nil
	}
	return c.number(usedFile), total
}

func (c *card) sleepsAfter() time.Duration {
	const longest = 1 << 31 // the kernel keeps an int
	control, _ := c.read("power/control")
	if control != "auto" {
		return 0
	}
	delay := c.number("power/autosuspend_delay_ms")
	if delay == nil || *delay > longest {
		return 0
	}
	return time.Duration(*delay) * time.Millisecond
}

// isSmallerThanCard finds a partition that has its card's address. It does not
// look for the others, which a container may not be allowed to see.
func (n *Node) isSmallerThanCard(cardVRAM *uint64) bool {
	const xccsOfMI300A = 6
	if n.Properties.Uint("device_id") == gfx.MI300A {
		return n.XCCs < xccsOfMI300A
	}
	// The largest partition is half a card, and a whole one may lack a little.
	return gfx.CanPartition(n.Target) && cardVRAM != nil && n.VRAM != 0 && n.VRAM < *cardVRAM/4*3
}

// computesInGTT reports whether KFD serves what it calls VRAM from system memory.
// On an APU that depends on the kernel and on the sizes, and it shows in KFD's
// memory bank not being the driver's VRAM.
func (n *Node) computesInGTT(cardVRAM *uint64) bool {
	apu := gfx.IsAPU(n.Target, n.Properties.Uint("device_id"))
	switch {
	case cardVRAM == nil:
		return apu
	case apu:
		return n.VRAM != *cardVRAM
	}
	return n.VRAM > *cardVRAM && !gfx.CanPartition(n.Target) // an APU that is newer than our table
}
