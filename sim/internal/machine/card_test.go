package machine

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/topotest"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

func TestReplayedCards(t *testing.T) {
	const shared, sleeper, unsaved = "sys/bus/pci/devices/0000:01:00.0/", "sys/bus/pci/devices/0000:03:00.0/", "sys/bus/pci/devices/0000:04:00.0/"
	nodes := topotest.New(90402, 90402, 110000, 110000).Set(2, "location_id", 0x101)
	saved := topotest.Tree{
		shared + "mem_info_vram_used": "12345\n", shared + "hwmon/hwmon7/temp2_input": "77000\n",
		sleeper + "power/runtime_status": "suspended\n",
	}
	desc, err := profile.Replay(nodes.FS(), saved.FS())
	if err != nil {
		t.Fatal(err)
	}
	m, err := New(Config{Description: desc})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	host := m.Host(desc.Host)
	for name, want := range map[string]string{
		shared + "mem_info_vram_total":                        "3221225472", // both partitions'
		shared + "mem_info_vram_used":                         "12345",
		shared + "hwmon/hwmon7/temp2_input":                   "77000",
		shared + "hwmon/hwmon7/temp2_label":                   "junction",
		sleeper + "power/runtime_status":                      "suspended",
		unsaved + "power/runtime_status":                      "active",
		unsaved + "mem_info_vram_total":                       "4294967296",
		unsaved + "gpu_busy_percent":                          "",
		"sys/bus/pci/devices/0000:01:00.1/mem_info_gtt_total": "",
	} {
		text, _ := fs.ReadFile(host, name)
		if got := strings.TrimSpace(string(text)); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}
