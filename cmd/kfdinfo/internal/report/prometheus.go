package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/gokfd/gokfd/kfd/topology"
)

// A gauge is one metric, in Prometheus's base units.
type gauge struct {
	name, help string
	samples    []string
}

// add adds a sample, unless its value is unknown. labels holds names and values in turn.
func (g *gauge) add(value *float64, labels ...string) {
	if value == nil {
		return
	}
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscaper.Replace(labels[i+1])+`"`)
	}
	g.samples = append(g.samples, "{"+strings.Join(pairs, ",")+"} "+strconv.FormatFloat(*value, 'f', -1, 64))
}

// labelEscaper knows the format's only three escapes.
var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Prometheus prints the usage of the visible GPUs in Prometheus's text format.
// What a card's partitions share is printed once, so that sums come out right.
func (r *Report) Prometheus(w io.Writer) error {
	var all []*gauge
	define := func(name, help string) *gauge {
		all = append(all, &gauge{name: "amdgpu_" + name, help: help})
		return all[len(all)-1]
	}
	var (
		info        = define("info", "A GPU's names. A partition is a GPU, and shares its card with others.")
		memory      = define("memory_size_bytes", "The memory that a GPU computes in.")
		memoryUsed  = define("memory_used_bytes", "How much of that memory is in use.")
		asleep      = define("card_asleep", "Whether a card is suspended, and so has no sensors.")
		vram        = define("card_vram_size_bytes", "A card's own memory; on an APU, what the firmware sets aside.")
		vramUsed    = define("card_vram_used_bytes", "How much of a card's own memory is in use.")
		gtt         = define("card_gtt_size_bytes", "The system memory that a card may borrow.")
		gttUsed     = define("card_gtt_used_bytes", "The system memory that a card has borrowed.")
		busy        = define("card_busy_ratio", "The load of a card's shaders, from 0 to 1.")
		memoryBusy  = define("card_memory_busy_ratio", "The load of a card's memory controller, from 0 to 1.")
		temperature = define("card_temperature_celsius", "The temperature at the chip's edge, or else at its hottest spot.")
		junction    = define("card_junction_temperature_celsius", "The temperature at the chip's hottest spot.")
		memoryHeat  = define("card_memory_temperature_celsius", "The temperature of a card's memory.")
		power       = define("card_power_watts", "The power that a card draws; on an APU, with the CPU's.")
		powerLimit  = define("card_power_limit_watts", "The power that a card may draw.")
		shaderClock = define("card_shader_clock_hertz", "The clock of a card's shaders.")
		memoryClock = define("card_memory_clock_hertz", "The clock of a card's memory.")
	)
	seen := map[topology.PCIAddress]bool{}
	for i, g := range r.GPUs {
		u := r.usage(g.Node)
		address := u.Card
		if address == (topology.PCIAddress{}) { // a bare topology says no more
			address = cardOf(g.Node).pci
		}
		gpu, card := []string{"gpu", strconv.Itoa(i), "card", address.String()}, []string{"card", address.String()}
		info.add(new(1.0), append(gpu, "node", strconv.Itoa(g.ID), "target", g.Target.String(), "product", r.product(g.Node), "uuid", g.UUID())...)
		if g.VRAM != 0 {
			memory.add(asFloat(&g.VRAM), gpu...)
		}
		memoryUsed.add(asFloat(u.MemoryUsed), gpu...)
		if seen[address] || jsonUsage(u) == (usage{}) {
			continue
		}
		seen[address] = true
		asleep.add(asNumber(u.Asleep), card...)
		vram.add(asFloat(u.VRAMTotal), card...)
		vramUsed.add(asFloat(u.VRAMUsed), card...)
		gtt.add(asFloat(u.GTTTotal), card...)
		gttUsed.add(asFloat(u.GTTUsed), card...)
		busy.add(asRatio(u.BusyPercent), card...)
		memoryBusy.add(asRatio(u.MemoryBusyPercent), card...)
		temperature.add(u.Celsius, card...)
		junction.add(u.JunctionCelsius, card...)
		memoryHeat.add(u.MemoryCelsius, card...)
		power.add(u.Watts, card...)
		powerLimit.add(u.LimitWatts, card...)
		shaderClock.add(asHertz(u.ShaderMHz), card...)
		memoryClock.add(asHertz(u.MemoryMHz), card...)
	}
	for _, g := range all {
		g.print(w)
	}
	return nil
}

func (g *gauge) print(w io.Writer) {
	if len(g.samples) == 0 {
		return
	}
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n", g.name, g.help)
	for _, sample := range g.samples {
		fmt.Fprintln(w, g.name+sample)
	}
}

func asNumber(b bool) *float64 {
	if b {
		return new(1.0)
	}
	return new(0.0)
}

func asFloat(bytes *uint64) *float64 {
	if bytes == nil {
		return nil
	}
	return new(float64(*bytes))
}

func asRatio(percent *float64) *float64 {
	if percent == nil {
		return nil
	}
	return new(*percent / 100)
}

func asHertz(mhz *float64) *float64 {
	if mhz == nil {
		return nil
	}
	return new(*mhz * 1e6)
}
