package report

import (
	"fmt"
	"io"
	"time"

	"github.com/gokfd/gokfd/kfd/topology"
)

// A reading is what a card's sensors said, and when.
type reading struct {
	topology.Sensors
	at time.Time
}

// usage reads a GPU's usage. A card's partitions share one reading of its sensors.
func (r *Report) usage(n *topology.Node) topology.GPUUsage {
	u := n.MemoryUsage(r.src)
	last, known := r.sensors[u.Card]
	switch {
	case u.Asleep:
		delete(r.sensors, u.Card)
	case known && r.now.Sub(last.at) <= rest(u, last):
		u.Sensors = last.Sensors
	default:
		u = n.Usage(r.src)
		r.sensors[u.Card] = reading{u.Sensors, r.now}
	}
	return u
}

// rest returns how long to leave a card's sensors alone. Each reading puts off
// its sleep, so an idle card gets twice the time that it takes to fall asleep.
func rest(u topology.GPUUsage, last reading) time.Duration {
	if last.BusyPercent != nil && *last.BusyPercent > 0 {
		return 0
	}
	return 2 * u.SleepsAfter
}

// usage is a [topology.GPUUsage] in JSON.
type usage struct {
	Asleep          bool     `json:"asleep,omitempty"`
	MemoryUsed      *uint64  `json:"memory_used_bytes,omitempty"`
	SharedCard      string   `json:"shared_card,omitempty"`
	VRAMUsed        *uint64  `json:"vram_used_bytes,omitempty"`
	VRAMTotal       *uint64  `json:"vram_total_bytes,omitempty"`
	GTTUsed         *uint64  `json:"gtt_used_bytes,omitempty"`
	GTTTotal        *uint64  `json:"gtt_total_bytes,omitempty"`
	Busy            *float64 `json:"busy_percent,omitempty"`
	MemoryBusy      *float64 `json:"memory_busy_percent,omitempty"`
	Celsius         *float64 `json:"temperature_celsius,omitempty"`
	JunctionCelsius *float64 `json:"junction_temperature_celsius,omitempty"`
	MemoryCelsius   *float64 `json:"memory_temperature_celsius,omitempty"`
	Watts           *float64 `json:"power_watts,omitempty"`
	LimitWatts      *float64 `json:"power_limit_watts,omitempty"`
	ShaderMHz       *float64 `json:"shader_clock_mhz,omitempty"`
	MemoryMHz       *float64 `json:"memory_clock_mhz,omitempty"`
}

func jsonUsage(u topology.GPUUsage) usage {
	j := usage{
		Asleep: u.Asleep, MemoryUsed: u.MemoryUsed,
		VRAMUsed: u.VRAMUsed, VRAMTotal: u.VRAMTotal, GTTUsed: u.GTTUsed, GTTTotal: u.GTTTotal,
		Busy: u.BusyPercent, MemoryBusy: u.MemoryBusyPercent,
		Celsius: u.Celsius, JunctionCelsius: u.JunctionCelsius, MemoryCelsius: u.MemoryCelsius,
		Watts: u.Watts, LimitWatts: u.LimitWatts, ShaderMHz: u.ShaderMHz, MemoryMHz: u.MemoryMHz,
	}
	if u.Partition && j != (usage{}) {
		j.SharedCard = u.Card.String()
	}
	return j
}

// usageFields is the verbose view's part.
func (r *Report) usageFields(w io.Writer, n *topology.Node) {
	u := r.usage(n)
	if jsonUsage(u) == (usage{}) {
		return
	}
	owner := "the card has"
	if u.Partition {
		owner = fmt.Sprintf("all partitions of %v have", u.Card)
	}
	field(w, "In use", "%s; %s %s of %s of VRAM and %s of %s of GTT", sizeIfKnown(u.MemoryUsed), owner,
		sizeIfKnown(u.VRAMUsed), sizeIfKnown(u.VRAMTotal), sizeIfKnown(u.GTTUsed), sizeIfKnown(u.GTTTotal))
	if u.Asleep {
		field(w, "Sensors", "asleep")
		return
	}
	field(w, "Sensors", "load %s, %s, %s of %s, shaders at %s, memory at %s", figure(u.BusyPercent, "%"), figure(u.Celsius, " C"),
		figure(u.Watts, " W"), figure(u.LimitWatts, " W"), figure(u.ShaderMHz, " MHz"), figure(u.MemoryMHz, " MHz"))
}

const unknown = "?"

func memorySize(n *topology.Node) string {
	if n.VRAM == 0 {
		return unknown
	}
	return size(n.VRAM)
}

func sizeIfKnown(bytes *uint64) string {
	if bytes == nil {
		return unknown
	}
	return size(*bytes)
}

func figure(value *float64, unit string) string {
	if value == nil {
		return unknown
	}
	return fmt.Sprintf("%.0f%s", *value, unit)
}
