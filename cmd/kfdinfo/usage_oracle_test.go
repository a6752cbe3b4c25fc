//go:build oracle

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

func TestOraclePrometheus(t *testing.T) {
	suite.Path(t, "/usr/bin/promtool")
	dir := suite.TempDir(t)
	check := func(text string) suite.Result {
		simtest.Must(t, os.WriteFile(dir+"/metrics", []byte(text), 0o666))
		return suite.Command{Dir: dir, Args: []string{"sh", "-c", "promtool check metrics <metrics"}}.Try(t)
	}
	hostile := busyCard(2)
	hostile.Root["sys/class/drm/renderD128/device/product_name"] = "a\"} 1\nevil{x=\"\\\xff\x1b\\n\\"
	for _, r := range []result{
		run("kfdinfo -format prometheus -sim gfx1100,gfx942,gfx1103"),
		runOn(busyCard(2), "", "kfdinfo", "-format", "prometheus"),
		runOn(hostile, "", "kfdinfo", "-format", "prometheus"),
		piped(topotest.New(110000).Text(), "kfdinfo -format prometheus"),
	} {
		r.want(t, 0, `\namdgpu_info{`, "^$")
		if verdict := check(r.stdout); verdict.Status != 0 || strings.Contains(r.stdout, "\nevil") {
			t.Errorf("%s\n%s", verdict.Output, r.stdout)
		}
	}
	if check("# HELP a b\n# TYPE a gauge\na{product=\"\"\"} 1\n").Status == 0 {
		t.Error("promtool accepts a quote that is not escaped")
	}
}

// smiFields maps the fields of rocm-smi's JSON to ours.
var smiFields = map[string]string{
	"VRAM Total Memory (B)":                     "vram_total_bytes",
	"VRAM Total Used Memory (B)":                "vram_used_bytes",
	"GTT Total Memory (B)":                      "gtt_total_bytes",
	"GTT Total Used Memory (B)":                 "gtt_used_bytes",
	"GPU use (%)":                               "busy_percent",
	"GPU Memory Read/Write Activity (%)":        "memory_busy_percent",
	"Temperature (Sensor edge) (C)":             "temperature_celsius",
	"Temperature (Sensor junction) (C)":         "junction_temperature_celsius",
	"Temperature (Sensor memory) (C)":           "memory_temperature_celsius",
	"Average Graphics Package Power (W)":        "power_watts",
	"Current Socket Graphics Package Power (W)": "power_watts",
	"Max Graphics Package Power (W)":            "power_limit_watts",
	"sclk clock speed:":                         "shader_clock_mhz",
	"mclk clock speed:":                         "memory_clock_mhz",
}

// Both tools look at a machine that was saved under load, while HIP holds 1 GiB
// more on its second GPU.
func TestOracleRocmSMI(t *testing.T) {
	suite.Path(t, "/usr/bin/rocm-smi")
	b, holder := newBench(t), rocmtest.Build(t, "testdata/kfdinfo/hip_holder.c")
	snapshot := strings.NewReplacer("gpu_busy_percent --\n0", "gpu_busy_percent --\n63", "mem_busy_percent --\n0", "mem_busy_percent --\n12").
		Replace(run("kfdinfo -save - -sim gfx1100,gfx942,gfx1103").stdout)
	env := []string{
		"KFDINFO=" + b.kfdinfo, "ENTER=" + filepath.Join(testenv.Root(t), "scripts", "in-debian13"), "GOKFD_TOOLS=" + testenv.ToolsDir(),
		"RSMI_MUTEX_THREAD_ONLY=1", // so that it leaves nothing in /dev/shm
	}
	const script = `env -u LD_LIBRARY_PATH "$ENTER" rocm-smi --json --showmeminfo vram gtt --showuse --showmemuse --showtemp --showpower --showmaxpower --showclocks &&
		"$KFDINFO" -json`
	lines := strings.SplitN(b.output(t, []string{"-topology", topotest.File(t, snapshot)}, env, holder, script), "\n", 3)
	var cards map[string]map[string]string
	if len(lines) < 3 || json.Unmarshal([]byte(lines[1]), &cards) != nil || len(cards) != 3 {
		t.Fatal(lines)
	}
	all := usages(t, lines[2])
	for i, ours := range all {
		theirs := map[string]any{}
		for field, text := range cards[fmt.Sprint("card", i)] {
			value, err := strconv.ParseFloat(strings.Trim(text, "(Mhz)"), 64)
			if err == nil && smiFields[field] != "" {
				theirs[smiFields[field]] = value
			}
		}
		if theirs["temperature_celsius"] == nil { // gfx942 has no sensor at the edge
			theirs["temperature_celsius"] = theirs["junction_temperature_celsius"]
		}
		for _, field := range smiFields {
			if ours[field] != theirs[field] {
				t.Errorf("GPU %d: %s is %v, but rocm-smi says %v", i, field, ours[field], theirs[field])
			}
		}
	}
	if used, _ := all[1]["vram_used_bytes"].(float64); int(used)>>30 != 1 || all[1]["busy_percent"] != 63.0 {
		t.Errorf("want 1 GiB in use and a load of 63%%: %v", all[1])
	}
}
