package simpci

import (
	"encoding/json"
	"fmt"
	"strings"
)

// firstSlot is the place of the first GPU, or of its port, on the root bus.
const firstSlot = 0x10

// QEMUArgs returns the arguments that attach the GPUs, in the slots from 0x10 on.
//
// The machine must be of QEMU's type q35, with no IOMMU. Its memory must be a
// memory-backend-memfd with share=on, and its -cpu must have hypervisor=off, or
// amdgpu takes the GPU for one that is passed through.
func (s *Server) QEMUArgs() []string {
	const patience = 60_000 // milliseconds, for a busy host
	var args []string
	for i, g := range s.gpus {
		device := map[string]any{
			"driver":        "vfio-user-pci",
			"socket":        map[string]string{"type": "unix", "path": g.socket},
			"rombar":        0,
			"x-msg-timeout": patience,
		}
		slot := fmt.Sprintf("%x.0", firstSlot+i)
		if s.acpiTable == "" {
			device["addr"] = slot
		} else {
			port := fmt.Sprint("gpuport", i)
			args = append(args, "-device", fmt.Sprintf("pcie-root-port,id=%s,chassis=%d,addr=%s,hotplug=off", port, firstSlot+i, slot))
			device["bus"] = port
		}
		text, _ := json.Marshal(device) // it has only strings and numbers
		args = append(args, "-device", string(text))
	}
	if s.acpiTable != "" {
		args = append(args, "-acpitable", "file="+strings.ReplaceAll(s.acpiTable, ",", ",,"))
	}
	return args
}
