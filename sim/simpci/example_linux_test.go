package simpci_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gokfd/gokfd/sim/simpci"
)

func ExampleConfig_Listen() {
	dir, err := os.MkdirTemp("", "gpu")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	server, err := simpci.Config{Profiles: []string{"gfx90a"}}.Listen(filepath.Join(dir, "socket"))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// Start QEMU with server.QEMUArgs(), and give the guest these.
	fmt.Println(len(server.Firmware()), "firmware files")
	fmt.Println("modprobe amdgpu", server.ModuleParams())
	// Output:
	// 3 firmware files
	// modprobe amdgpu [fw_load_type=0 ip_block_mask=0x1f lockup_timeout=60000]
}
