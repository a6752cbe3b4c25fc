package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/cmd/kfdinfo/internal/report"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
	"github.com/gokfd/gokfd/sim"
)

// usages returns the member "usage" of each GPU in what -json printed.
func usages(t *testing.T, text string) (list []map[string]any) {
	t.Helper()
	var doc struct {
		Agents []struct {
			Type  string
			Usage map[string]any
		}
	}
	if err := json.Unmarshal([]byte(text), &doc); err != nil {
		t.Fatal(err, text)
	}
	for _, a := range doc.Agents {
		if a.Type == "GPU" {
			list = append(list, a.Usage)
		}
	}
	return list
}

// The first release wrote the snapshot, and printed the JSON from it.
func TestSnapshotOfTheFirstReleaseOpensWhole(t *testing.T) {
	path := filepath.Join(testenv.Root(t), "testdata", "topology", "snapshot-v1.txtar")
	want := string(testenv.Testdata(t, "kfdinfo/first-release.json"))
	savedAgain := runOn(nil, "", "kfdinfo", "-save", "-", "-topology", path).stdout
	for _, r := range []result{runOn(nil, "", "kfdinfo", "-json", "-topology", path), piped(savedAgain, "kfdinfo -json")} {
		r.want(t, 0, "", "^$")
		if diff := cmp.Diff(want, r.stdout); diff != "" {
			t.Error(diff)
		}
	}
	runOn(nil, "", "kfdinfo", "-topology", path).want(t, 0, `4\.0 GiB +\? +0000:`, "^$")
}

func TestSnapshotCarriesUsage(t *testing.T) {
	const gpus = " -sim gfx1103,gfx1100,gfx942"
	snapshot := run("kfdinfo -save -" + gpus).stdout
	want := usages(t, run("kfdinfo -json"+gpus).stdout)
	if diff := cmp.Diff(want, usages(t, piped(snapshot, "kfdinfo -json").stdout)); diff != "" || len(want[1]) < 10 {
		t.Errorf("%v\n%s", want, diff)
	}
	if !strings.Contains(snapshot, "-- snapshot --\nversion 1\n") {
		t.Error("the first release would refuse the snapshot")
	}
}

func TestNoViewWakesASleepingGPU(t *testing.T) {
	for _, minor := range []uint32{17, 23} {
		m := simtest.New(t, sim.Config{KFDMinor: minor}, "gfx1100,gfx1100")
		m.Control.Tune(func(k *simhook.Knobs) { k.Asleep = 1 << 1 })
		for line, want := range map[string]string{
			"kfdinfo":                    `\n0 .* 8 MiB  .*\n1 .* 8 MiB, asleep `,
			"kfdinfo -v":                 `(?s)Sensors +load 0%, 35 C.*Sensors +asleep\n`,
			"kfdinfo -json":              `"asleep": true,(\s+"\w+_bytes": \d+,?)+\s+}`,
			"kfdinfo -watch -count 1":    `\n0 .* 35 C .*\n1 .* asleep `,
			"kfdinfo -format prometheus": `\namdgpu_card_asleep{.*} 0\namdgpu_card_asleep{.*} 1\n`,
			"kfdinfo -save -":            "runtime_status --\nsuspended\n-- end",
			"rocminfo":                   "Done",
		} {
			runOn(m, "", strings.Fields(line)...).want(t, 0, want, "^$")
		}
		if log := m.Control.Messages(); len(log) > 0 {
			t.Errorf("KFD 1.%d: %q", minor, log)
		}

		// A careless reader would have been found out.
		sensors, _ := fs.Glob(m.Host(), "sys/bus/pci/devices/*/gpu_busy_percent")
		_, err := fs.ReadFile(m.Host(), sensors[1])
		woken := len(m.Control.Messages()) > 0
		if refused := minor == 23; woken == refused || err != nil != refused {
			t.Errorf("KFD 1.%d: reading a sensor gave %v, and woke the card: %v", minor, err, woken)
		}
	}
}

// busyCard returns a card of eight partitions, with that many processes on the second.
func busyCard(processes int) topotest.Machine {
	const card = "sys/bus/pci/devices/0000:01:00.0/"
	m := topotest.Machine{Tree: partitioned(8), Root: topotest.Tree{
		card + "mem_info_vram_total": "68719476736", card + "mem_info_vram_used": "9663676416", card + "mem_info_gtt_total": "4096",
		card + "gpu_busy_percent": "57", card + "hwmon/hwmon0/power1_input": "412000000",
		"sys/class/drm/renderD128/device/product_name": `MI300X "a\b" } 1 # 雲`,
	}}
	for i := range 8 {
		m.Root[fmt.Sprint("dev/dri/renderD", 128+i)] = ""
	}
	for pid := range processes {
		m.Root[fmt.Sprintf("sys/class/kfd/kfd/proc/%d/vram_4002", 100+pid)] = "1048576"
		m.Root[fmt.Sprintf("proc/%d/comm", 100+pid)] = "train\x1b[2J"
	}
	return m
}

func TestPartitionsCountTheirCardOnce(t *testing.T) {
	r := runOn(busyCard(3), "", "kfdinfo", "-format", "prometheus")
	r.want(t, 0, `product="MI300X \\"a\\\\b\\" } 1 # 雲"`, "^$")
	r.want(t, 0, `\namdgpu_memory_used_bytes{gpu="0",card="0000:01:00.0"} 0\namdgpu_memory_used_bytes{gpu="1",card="0000:01:00.0"} 3145728\n`, "")
	r.want(t, 0, `gauge\namdgpu_card_busy_ratio{card="0000:01:00.0"} 0.57\n#.*\n.*gauge\namdgpu_card_power_watts{card="0000:01:00.0"} 412\n$`, "")

	want := map[string]any{
		"memory_used_bytes": 3145728.0, "shared_card": "0000:01:00.0", "vram_used_bytes": 9663676416.0, "vram_total_bytes": 68719476736.0,
		"gtt_total_bytes": 4096.0, "busy_percent": 57.0, "power_watts": 412.0,
	}
	m := busyCard(3)
	m.Root["dev/kfd"] = ""
	if diff := cmp.Diff(want, usages(t, runOn(m, "", "kfdinfo", "-json").stdout)[1]); diff != "" {
		t.Error(diff)
	}
}

func TestUsageNeedsNoDeviceFile(t *testing.T) {
	m := busyCard(0)
	maps.DeleteFunc(m.Root, func(name, _ string) bool { return strings.HasPrefix(name, "dev/") })
	runOn(m, "", "kfdinfo", "-format", "prometheus").want(t, 0, `\namdgpu_card_power_watts{.*} 412\n`, "^$")
	runOn(m, "", "kfdinfo", "-watch", "-count", "1").want(t, 0, `\n7 +gfx942 .* 412 W`, "^$")
	runOn(m, "", "HIP_VISIBLE_DEVICES=", "kfdinfo", "-watch").want(t, 77, "", "HIP_VISIBLE_DEVICES")
	runOn(m, "", "kfdinfo").want(t, 77, "", "--device /dev/kfd")
}

func TestWatchPrintsPlainLinesIntoAPipe(t *testing.T) {
	const frame = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  8 GPUs.*\nGPU .*\n0 .*\n1 +gfx942 +1 MiB +2.0 GiB +\? +57% +\? +412 W +\? +part of .*\n(\d .*\n){6}` +
		`\nGPU .*\n1 +gfx942 +100 +train\?\[2J +1 MiB .*\n\n`
	runOn(busyCard(1), "", "kfdinfo", "-watch", "-count", "2", "-interval", "10ms").want(t, 0, "^("+frame+"){2}$", "^$")
}

func TestWatchFitsATerminal(t *testing.T) {
	r := report.New(busyCard(30), topotest.Env())
	plain := strings.NewReplacer("\x1b[H", "", "\x1b[K", "", "\x1b[J", "")
	for _, s := range []screen{{80, 24}, {200, 60}, {40, 10}, {20, 5}, {20, 4}, {2, 3}, {1, 2}} {
		text := plain.Replace(s.render(r.Frame(time.Now(), s.rows-1)))
		lines := strings.Split(text, "\n")
		if len(lines) > s.rows || slices.ContainsFunc(lines, func(l string) bool { return len([]rune(l)) >= s.columns }) || strings.Contains(text, "\x1b") {
			t.Errorf("this does not fit %+v:\n%s", s, text)
		}
		if s.rows == 24 {
			result{stdout: text}.want(t, 0, `(?s)\n7 +gfx942 .* 412 W .* 109 .*\nand 20 more processes\n$`, "")
		}
	}
}

func TestWatchLetsAnIdleCardFallAsleep(t *testing.T) {
	const card = "sys/bus/pci/devices/0000:01:00.0/"
	idle := topotest.Tree{
		"dev/dri/renderD128": "", card + "power/control": "auto", card + "power/autosuspend_delay_ms": "5000", card + "gpu_busy_percent": "0",
	}
	for name, c := range map[string]struct {
		changes topotest.Tree
		want    []int // the seconds at which the sensors are read
	}{
		"idle":         {nil, []int{0, 12, 24}},
		"busy":         {topotest.Tree{card + "gpu_busy_percent": "1"}, []int{0, 4, 8, 12, 16, 20, 24}},
		"never sleeps": {topotest.Tree{card + "power/control": "on"}, []int{0, 4, 8, 12, 16, 20, 24}},
		"held":         {topotest.Tree{"sys/class/kfd/kfd/proc/9/vram_4001": "4096"}, []int{0, 4, 8, 12, 16, 20, 24}},
	} {
		m := topotest.Machine{Tree: topotest.New(110000), Root: maps.Clone(idle)}
		maps.Copy(m.Root, c.changes)
		r := report.New(m, topotest.Env())
		var got []int
		for second := 0; second <= 24; second += 4 {
			m.Root[card+"hwmon/hwmon0/temp1_input"] = fmt.Sprint(30+second, "000")
			if strings.Contains(r.Frame(time.Unix(int64(second), 0), 0)[2], fmt.Sprint(30+second, " C")) {
				got = append(got, second)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: read at %v, want %v", name, got, c.want)
		}
	}
}
