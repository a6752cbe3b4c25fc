package topology

import (
	"cmp"
	"io/fs"
	"strconv"
	"strings"
)

// Sensors holds what a card's firmware measures. A figure that it does not give
// is nil.
type Sensors struct {
	// BusyPercent and MemoryBusyPercent are the load of the shaders and of the
	// memory controller, from 0 to 100.
	BusyPercent, MemoryBusyPercent *float64
	// Celsius is the temperature at the chip's edge, or at its hottest spot if
	// it has no sensor there, as from gfx942 on.
	Celsius *float64
	// JunctionCelsius and MemoryCelsius are the temperatures of the hottest spot and of
	// VRAM.
	JunctionCelsius, MemoryCelsius *float64
	// Watts is the power drawn, which on an APU includes the CPU's. LimitWatts is the
	// limit on it.
	Watts, LimitWatts *float64
	// ShaderMHz and MemoryMHz are the present clocks. ShaderMHz can be 0 on an idle GPU.
	ShaderMHz, MemoryMHz *float64
}

// A unit says how to read a sensor's file. Firmware marks what it does not
// measure with 0 or with all ones, so a value outside the range is unknown.
type unit struct {
	divisor, least, most float64
	zeroIsUnknown        bool
}

var (
	percent      = unit{divisor: 1, most: 100}
	milliCelsius = unit{divisor: 1e3, least: -200, most: 250, zeroIsUnknown: true}
	microWatts   = unit{divisor: 1e6, most: 10e3, zeroIsUnknown: true}
	hertz        = unit{divisor: 1e6, most: 50e3}
	megahertz    = unit{divisor: 1, most: 50e3}
)

func (u unit) parse(text string) *float64 {
	raw, err := strconv.ParseInt(text, 10, 64)
	value := float64(raw) / u.divisor
	if err != nil || value < u.least || value > u.most || raw == 0 && u.zeroIsUnknown {
		return nil
	}
	return &value
}

// sensors reads the files that wake a sleeping card.
func (c *card) sensors() Sensors {
	s := Sensors{
		BusyPercent:       c.sensor("gpu_busy_percent", percent),
		MemoryBusyPercent: c.sensor("mem_busy_percent", percent),
	}
	dir, found := c.monitorDir()
	if found {
		s.JunctionCelsius = c.sensor(dir+"temp2_input", milliCelsius)
		s.MemoryCelsius = c.sensor(dir+"temp3_input", milliCelsius)
		s.Celsius = cmp.Or(c.sensor(dir+"temp1_input", milliCelsius), s.JunctionCelsius)
		s.Watts = cmp.Or(c.sensor(dir+"power1_average", microWatts), c.sensor(dir+"power1_input", microWatts))
		s.LimitWatts = c.sensor(dir+"power1_cap", microWatts)
		s.ShaderMHz = c.sensor(dir+"freq1_input", hertz)
		s.MemoryMHz = c.sensor(dir+"freq2_input", hertz)
	}
	if s.ShaderMHz == nil {
		s.ShaderMHz = c.currentLevel("pp_dpm_sclk")
	}
	if s.MemoryMHz == nil { // as on an APU
		s.MemoryMHz = c.currentLevel("pp_dpm_mclk")
	}
	if s.MemoryMHz != nil && *s.MemoryMHz == 0 { // unlike the shaders' clock, it never stops
		s.MemoryMHz = nil
	}
	return s
}

func (c *card) sensor(name string, u unit) *float64 {
	text, _ := c.read(name) // a sensor may be absent, or present and fail
	return u.parse(text)
}

// monitorDir finds the card's one hwmon directory, whose number is the machine's.
func (c *card) monitorDir() (dir string, found bool) {
	entries, _ := fs.ReadDir(c.host, c.path("hwmon")) // there is none with power management off
	for _, e := range entries {
		number, isMonitor := strings.CutPrefix(e.Name(), "hwmon")
		_, err := strconv.ParseUint(number, 10, 32)
		if isMonitor && err == nil {
			return "hwmon/" + e.Name() + "/", true
		}
	}
	return "", false
}

// currentLevel finds the clock in a list of lines such as "1: 800Mhz *".
func (c *card) currentLevel(name string) *float64 {
	text, _ := c.read(name) // as for a sensor
	for line := range strings.Lines(text) {
		words := strings.Fields(strings.ToLower(line))
		if len(words) == 3 && words[2] == "*" {
			return megahertz.parse(strings.TrimSuffix(words[1], "mhz"))
		}
	}
	return nil
}
