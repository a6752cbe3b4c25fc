package profile

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
)

// The files of a card that ask its firmware, by their paths in its directory.
const (
	BusyFile        = "gpu_busy_percent"
	ShaderClockFile = "freq1_input"
	MemoryClockFile = "freq2_input"
	memoryBusyFile  = "mem_busy_percent"
)

// monitorFiles are the sensors that lie in the hwmon directory.
var monitorFiles = []string{
	"temp1_input", "temp2_input", "temp3_input", "power1_average", "power1_input", "power1_cap", ShaderClockFile, MemoryClockFile,
}

// A Card is a PCI device of amdgpu, as it is before any simulated process uses it.
type Card struct {
	Address string // "0000:04:00.0"
	Monitor string // its hwmon directory: "hwmon/hwmon3"

	VRAM     uint64 // of all partitions; on an APU only the firmware's carve-out, which the MI300A lacks
	GTT      uint64 // 0 leaves it to the machine
	VRAMUsed uint64 // by the driver, and in a replay by whatever ran
	GTTUsed  uint64
	Asleep   bool

	// Sensors holds the values by their files' paths in the card's directory.
	Sensors map[string]int64
	// Levels holds the text of pp_dpm_sclk and pp_dpm_mclk, for a clock that no sensor gives.
	Levels map[string]string
}

// Dir returns the path of the card's directory from the root.
func (c *Card) Dir() string { return "sys/bus/pci/devices/" + c.Address }

// MI300A is the PCI device id of the one gfx942 that is an APU.
const MI300A = 0x74a0

// cardOf returns the card of the machine's next GPU.
func (m *Machine) cardOf(g GPU, chip *profile) *Card {
	const (
		carveOut    = 512 << 20
		driversVRAM = 8 << 20
		driversGTT  = 2 << 20
	)
	version, location := g.Properties["gfx_target_version"], g.Properties["location_id"]
	mi300 := 90400 <= version && version < 100000
	if mi300 {
		location &^= 7 // the partition's number
	}
	address := fmt.Sprintf("%04x:%02x:%02x.%x", g.Properties["domain"], location>>8&0xff, location>>3&0x1f, location&7)
	c := &Card{Address: address, Monitor: fmt.Sprint("hwmon/hwmon", 2+len(m.GPUs)), VRAMUsed: driversVRAM, GTTUsed: driversGTT}
	for _, earlier := range m.GPUs {
		if earlier.Card.Address == address {
			c = earlier.Card
		}
	}
	switch {
	case g.Properties["device_id"] == MI300A:
	case g.APU:
		c.VRAM = carveOut
	default:
		c.VRAM += g.VRAM
	}
	if c.Sensors == nil {
		c.inventSensors(int64(len(m.GPUs)), g.APU, mi300, int64(chip.numbers["vram_mhz"]))
	}
	return c
}

// inventSensors gives the card those files that hwmon_attributes_visible gives
// its kind. The values are those of no real card, and differ from card to card.
func (c *Card) inventSensors(index int64, apu, mi300 bool, memoryMHz int64) {
	const milli, mega = 1000, 1_000_000
	c.Sensors = map[string]int64{BusyFile: 0}
	add := func(name string, value int64) { c.Sensors[c.Monitor+"/"+name] = value }
	add(ShaderClockFile, (500+index)*mega)
	if apu || mi300 {
		add("power1_input", (21+index)*mega)
	} else {
		add("power1_average", (21+index)*mega)
	}
	if !mi300 {
		add("temp1_input", (35+index)*milli)
	}
	if apu {
		c.Levels = map[string]string{"pp_dpm_mclk": fmt.Sprintf("0: %dMhz *\n", memoryMHz)}
		return
	}
	c.Sensors[memoryBusyFile] = 0
	add("temp2_input", (41+index)*milli)
	add("temp3_input", (46+index)*milli)
	add("power1_cap", 300*mega)
	add(MemoryClockFile, memoryMHz*mega)
}

// replay takes over what a snapshot holds of the card. A sensor that it lacks
// stays unknown.
func (c *Card) replay(host fs.FS) {
	c.Sensors, c.Levels = map[string]int64{}, map[string]string{}
	if host == nil {
		return
	}
	read := func(name string) string { return readLine(host, c.Dir()+"/"+name) }
	for name, field := range map[string]*uint64{
		"mem_info_vram_total": &c.VRAM, "mem_info_vram_used": &c.VRAMUsed, "mem_info_gtt_total": &c.GTT, "mem_info_gtt_used": &c.GTTUsed,
	} {
		value, err := strconv.ParseUint(read(name), 10, 63)
		if err == nil {
			*field = value
		}
	}
	status := read("power/runtime_status")
	c.Asleep = status == "suspended" || status == "suspending"
	if c.Asleep {
		return // host may be a running machine's, and a sensor would wake the card
	}

	names := []string{BusyFile, memoryBusyFile}
	monitors, _ := fs.Glob(host, c.Dir()+"/hwmon/hwmon*") // the pattern is valid
	if len(monitors) > 0 {
		c.Monitor = "hwmon/" + path.Base(monitors[0])
	}
	for _, name := range monitorFiles {
		names = append(names, c.Monitor+"/"+name)
	}
	for _, name := range names {
		value, err := strconv.ParseInt(read(name), 10, 64)
		if err == nil {
			c.Sensors[name] = value
		}
	}
	for _, name := range []string{"pp_dpm_sclk", "pp_dpm_mclk"} {
		if text := read(name); text != "" {
			c.Levels[name] = text + "\n"
		}
	}
}
