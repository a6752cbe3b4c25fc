//go:build oracle && linux

package main

import (
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/oracle/qemu"
	"github.com/gokfd/gokfd/internal/testutil/suite"
)

// sleepScript looks at a card in every way while it sleeps, then while a program
// keeps it awake, and then watches it fall asleep. It prints "@" between its parts.
const sleepScript = `
	cd /sys/bus/pci/drivers/amdgpu/0000:*
	for second in $(seq 120); do grep -q suspended power/runtime_status && break; sleep 1; done
	cat power/runtime_status power/runtime_active_time; echo @
	for flags in -v "-format prometheus" "-watch -count 2" "-save -"; do kfdinfo $flags >/dev/null; done
	kfdinfo -json; echo @
	cat power/runtime_status power/runtime_active_time; echo @
	exec 3</dev/dri/renderD128
	kfdinfo -json; echo @
	exec 3<&-
	kfdinfo -watch -count 120 | grep -m 1 -o asleep`

// virtualSensors is what the virtual card's firmware tells the driver, in other
// units. It measures nothing else.
var virtualSensors = map[string]any{
	"busy_percent": 0.0, "temperature_celsius": 37.0, "junction_temperature_celsius": 44.0, "power_watts": 23.0,
	"shader_clock_mhz": 600.0, "memory_clock_mhz": 900.0,
	"memory_busy_percent": nil, "memory_temperature_celsius": nil, "power_limit_watts": nil,
}

func TestOracleUsageOnTheRealDriver(t *testing.T) {
	programs := qemu.Build(t, "./cmd/kfdinfo")
	for _, series := range qemu.Series {
		t.Run(series, func(t *testing.T) {
			if series != "6.12" && !suite.Whole(t) {
				t.Skip("GOKFD_SUITES=all runs this")
			}
			var stderr strings.Builder
			cmd := programs.Command(t, series, "-gpu", "gfx1100", "-sleep", "--", "sh", "-ec", sleepScript)
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			parts := strings.Split(string(out), "@\n")
			if err != nil || len(parts) != 5 {
				t.Fatalf("%v\n%s%s", err, out, &stderr)
			}
			if before, after := parts[0], parts[2]; !strings.HasPrefix(before, "suspended\n") || after != before {
				t.Errorf("the card's state and its time awake were %q, and are %q", before, after)
			}
			asleep, awake := usages(t, parts[1])[0], usages(t, parts[3])[0]
			if asleep["asleep"] != true || awake["asleep"] != nil {
				t.Errorf("asleep: %v\nawake: %v", asleep, awake)
			}
			for field, want := range virtualSensors {
				if awake[field] != want || asleep[field] != nil {
					t.Errorf("%s is %v awake and %v asleep, want %v and nothing", field, awake[field], asleep[field], want)
				}
			}
			for _, u := range []map[string]any{asleep, awake} {
				const mib = float64(1 << 20)
				used, _ := u["memory_used_bytes"].(float64)
				borrowed, _ := u["gtt_used_bytes"].(float64)
				if u["vram_total_bytes"] != 2048*mib || u["vram_used_bytes"] != used || used < mib/4 || used > 256*mib || borrowed < mib {
					t.Errorf("want a few MiB in use of 2 GiB: %v", u)
				}
			}
		})
	}
}
