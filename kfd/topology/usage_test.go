package topology

import (
	"io"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

const (
	gib = uint64(1) << 30
	mib = uint64(1) << 20
)

var firstCard = PCIAddress{Bus: 1}

// radeon returns the files of a card at firstCard, with changes. An empty text
// takes a file away.
func radeon(changes tree) tree {
	files := tree{
		"power/runtime_status": "active", "power/control": "auto", "power/autosuspend_delay_ms": "5000",
		"mem_info_vram_total": "1073741824", "mem_info_vram_used": "314572800",
		"mem_info_gtt_total": "8589934592", "mem_info_gtt_used": "20971520",
		"gpu_busy_percent": "0", "mem_busy_percent": "7", "pp_dpm_mclk": "0: 96Mhz \n1: 456Mhz *\n2: 1249Mhz ",
		"hwmon/hwmon11/temp1_input": "41500", "hwmon/hwmon11/temp2_input": "48000", "hwmon/hwmon11/temp3_input": "56000",
		"hwmon/hwmon11/power1_average": "17250000", "hwmon/hwmon11/power1_cap": "303000000",
		"hwmon/hwmon11/freq1_input": "0", "hwmon/hwmon11/freq2_input": "96000000",
	}
	maps.Copy(files, changes)
	root := tree{}
	for name, text := range files {
		if text == topotest.Denied {
			root["sys/bus/pci/devices/0000:01:00.0/"+name] = text
		} else if text != "" {
			root["sys/bus/pci/devices/0000:01:00.0/"+name] = text + "\n"
		}
	}
	return root
}

// usageOf returns a node's usage, which a snapshot of the machine must give too.
func usageOf(t *testing.T, m machine, node int) GPUUsage {
	t.Helper()
	u := mustRead(t, m.Topology())[node].Usage(m)
	first := roundTrip(t, m)
	for _, snapshot := range []*Snapshot{first, roundTrip(t, first)} {
		if diff := cmp.Diff(u, mustRead(t, snapshot.Topology())[node].Usage(snapshot)); diff != "" {
			t.Errorf("from a snapshot:\n%s", diff)
		}
	}
	return u
}

func TestUsage(t *testing.T) {
	const hwmon = "hwmon/hwmon11/"
	for name, c := range map[string]struct {
		files tree
		edit  func(*GPUUsage)
	}{
		"whole":            {nil, func(*GPUUsage) {}},
		"always on":        {tree{"power/control": "on"}, func(u *GPUUsage) { u.SleepsAfter = 0 }},
		"no runtime PM":    {tree{"power/runtime_status": "", "power/control": ""}, func(u *GPUUsage) { u.SleepsAfter = 0 }},
		"junction only":    {tree{hwmon + "temp1_input": ""}, func(u *GPUUsage) { u.Celsius = new(48.0) }},
		"frost":            {tree{hwmon + "temp1_input": "-5000"}, func(u *GPUUsage) { u.Celsius = new(-5.0) }},
		"power at once":    {tree{hwmon + "power1_average": topotest.Denied, hwmon + "power1_input": "9000000"}, func(u *GPUUsage) { u.Watts = new(9.0) }},
		"clock from level": {tree{hwmon + "freq2_input": ""}, func(u *GPUUsage) { u.MemoryMHz = new(456.0) }},
		"no memory clock":  {tree{hwmon + "freq2_input": "0"}, func(u *GPUUsage) { u.MemoryMHz = nil }},
		"not measured": {
			tree{hwmon + "temp3_input": "0", hwmon + "power1_average": "0", hwmon + "power1_cap": "65535000000", "mem_busy_percent": "65535"},
			func(u *GPUUsage) { u.MemoryCelsius, u.Watts, u.LimitWatts, u.MemoryBusyPercent = nil, nil, nil, nil },
		},
		"damaged": {
			tree{"mem_info_vram_used": "-1", "mem_info_gtt_used": topotest.Denied, "gpu_busy_percent": "NaN"},
			func(u *GPUUsage) { u.MemoryUsed, u.VRAMUsed, u.GTTUsed, u.BusyPercent = nil, nil, nil, nil },
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := GPUUsage{
				MemoryUsed: new(300 * mib), Card: firstCard, SleepsAfter: 5 * time.Second,
				VRAMUsed: new(300 * mib), VRAMTotal: new(gib), GTTUsed: new(20 * mib), GTTTotal: new(8 * gib),
				Sensors: Sensors{
					BusyPercent: new(0.0), MemoryBusyPercent: new(7.0), Celsius: new(41.5), JunctionCelsius: new(48.0), MemoryCelsius: new(56.0),
					Watts: new(17.25), LimitWatts: new(303.0), ShaderMHz: new(0.0), MemoryMHz: new(96.0),
				},
			}
			c.edit(&want)
			if diff := cmp.Diff(want, usageOf(t, machine{Tree: topotest.New(110000), Root: radeon(c.files)}, 1)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestUnknownUsageIsAbsent(t *testing.T) {
	for _, c := range []struct {
		m    machine
		node int
		want GPUUsage
	}{
		{machine{Tree: topotest.New(110000)}, 1, GPUUsage{}},
		{machine{Tree: topotest.New(110000), Root: tree{}}, 1, GPUUsage{Card: firstCard}},
		{machine{Tree: topotest.New(110000), Root: radeon(nil)}, 0, GPUUsage{}},
		{machine{Tree: topotest.New(110000).Deny(1), Root: radeon(nil)}, 1, GPUUsage{}},
	} {
		if diff := cmp.Diff(c.want, usageOf(t, c.m, c.node)); diff != "" {
			t.Error(diff)
		}
	}
}

// A sensorSpy is a machine that notes which of its sensors are opened.
type sensorSpy struct {
	machine
	sensors *[]string
}

func (w sensorSpy) Host() fs.FS { return w }

func (w sensorSpy) Open(name string) (fs.File, error) {
	_, file, ofCard := strings.Cut(name, ":00.0/")
	if ofCard && !strings.HasPrefix(file, "power/") && !strings.HasPrefix(file, "mem_info_") {
		*w.sensors = append(*w.sensors, file)
	}
	return w.machine.Host().Open(name)
}

func TestSensorsAreReadOnlyOfACardThatIsAwake(t *testing.T) {
	for status, want := range map[string]struct{ asleep, read bool }{
		"active": {read: true}, "unsupported": {read: true}, "suspended": {asleep: true}, "suspending": {asleep: true},
		"resuming": {}, "error": {}, topotest.Denied: {},
	} {
		w := sensorSpy{machine{Tree: topotest.New(110000), Root: radeon(tree{"power/runtime_status": status})}, new([]string)}
		gpu := mustRead(t, w.Topology())[1]
		gpu.MemoryUsage(w)
		if len(*w.sensors) > 0 {
			t.Errorf("%q: MemoryUsage opened %q", status, *w.sensors)
		}
		u := gpu.Usage(w)
		if err := WriteSnapshot(io.Discard, w); err != nil {
			t.Fatal(err)
		}
		if u.Asleep != want.asleep || len(*w.sensors) > 0 != want.read || u.Sensors != (Sensors{}) != want.read || u.MemoryUsed == nil {
			t.Errorf("%q: opened %q, and got %+v", status, *w.sensors, u)
		}
	}
}

func TestMemoryUsedOnAPUs(t *testing.T) {
	const vram, gtt = 300 * mib, 20 * mib // KFD's bank is 1 GiB
	mi300a := topotest.New(90402).Set(1, "device_id", 0x74a0).Set(1, "num_xcc", 6)
	for name, c := range map[string]struct {
		nodes    tree
		carveOut string
		want     uint64
	}{
		"bank in GTT":                  {topotest.New(110003), "536870912", gtt},
		"in GTT beside a large carve":  {topotest.New(110501), "103079215104", gtt},
		"bank is the carve-out":        {topotest.New(110501), "1073741824", vram},
		"an APU that no table has":     {topotest.New(110599), "536870912", gtt},
		"MI300A with its files hidden": {mi300a, "", gtt},
		"MI300A with files that say 0": {mi300a, "0", gtt},
		"a card whose bank is smaller": {topotest.New(90402), "1090519040", vram},
	} {
		u := usageOf(t, machine{Tree: c.nodes, Root: radeon(tree{"mem_info_vram_total": c.carveOut})}, 1)
		if !cmp.Equal(u.MemoryUsed, &c.want) || u.Partition || c.carveOut == "0" && u.VRAMUsed != nil {
			t.Errorf("%s: %+v, want %d in use", name, u, c.want)
		}
	}
	u := usageOf(t, machine{Tree: topotest.New(110003), Root: radeon(tree{"mem_info_vram_total": "1", "mem_info_gtt_used": "4294967296"})}, 1)
	if !cmp.Equal(u.MemoryUsed, new(gib)) {
		t.Errorf("more is in use than there is: %+v", u)
	}
}

func TestUsageOfPartitions(t *testing.T) {
	root := radeon(tree{"mem_info_vram_total": "8589934592"})
	maps.Copy(root, tree{
		"sys/bus/pci/devices/0000:01:00.1/power/runtime_status": "suspended\n", // another function of the chip
		processDir + "/7/vram_4001":                             "4096\n",
		processDir + "/7/vram_4002":                             "1048576\n",
		processDir + "/80/vram_4002":                            "2097152\n",
	})
	nodes := topotest.New(90402, 90402, 90402).Set(2, "location_id", 0x101).Set(3, "location_id", 0x102)
	for node, used := range map[int]uint64{1: 4096, 2: 3 * mib, 3: 0} {
		// A container sees only its own partition.
		only := maps.Clone(nodes).Deny(node%3 + 1).Deny((node+1)%3 + 1)
		for _, nodes := range []tree{nodes, only} {
			u := usageOf(t, machine{Tree: nodes, Root: root}, node)
			if !u.Partition || u.Card != firstCard || !cmp.Equal(u.MemoryUsed, &used) || !cmp.Equal(u.Watts, new(17.25)) {
				t.Errorf("node %d: %+v, want %d in use", node, u, used)
			}
		}
	}

	// A virtual function is a device of its own.
	root["sys/bus/pci/devices/0000:01:00.2/mem_info_gtt_total"] = "4096\n"
	u := usageOf(t, machine{Tree: nodes, Root: root}, 3)
	if u.Partition || u.Card.Function != 2 || u.Watts != nil {
		t.Errorf("a virtual function: %+v", u)
	}
}

func TestACountThatHasWrappedIsUnknown(t *testing.T) {
	root := radeon(tree{"mem_info_vram_total": "0"})
	root[processDir+"/7/vram_4001"] = "18446744073708503040\n" // it has freed 1 MiB of GTT
	root[processDir+"/8/vram_4001"] = "4096\n"
	m := machine{Tree: topotest.New(90402).Set(1, "device_id", 0x74a0).Set(1, "num_xcc", 1), Root: root}
	if u := usageOf(t, m, 1); !u.Partition || u.MemoryUsed != nil {
		t.Errorf("a partition of an MI300A: %+v", u)
	}
	got, err := Processes(m)
	if diff := cmp.Diff([]Usage{{PID: 7, GPUID: 4001}, {PID: 8, GPUID: 4001, VRAM: 4096}}, got); diff != "" {
		t.Error(err, diff)
	}
}

func TestPartitionsOfARealMachineFindTheirCards(t *testing.T) {
	snapshot, err := ReadSnapshot(topotest.Captured(t, "mi308x-cpx"))
	if err != nil {
		t.Fatal(err)
	}
	partitions := map[PCIAddress]int{}
	for _, n := range mustRead(t, snapshot.Topology())[2:] {
		partitions[n.Usage(machine{Root: tree{}}).Card]++
	}
	for card, count := range partitions {
		if count != 4 || card.Function != 0 {
			t.Errorf("%v has %d partitions, want 4", card, count)
		}
	}
}
