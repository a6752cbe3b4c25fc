// Package vm boots a Linux kernel under QEMU, and runs a command there.
package vm

import (
	"fmt"
	"io"
	"os"
	"time"
)

// MaxWritable is the PCI functions that the port and the root leave for directories.
const MaxWritable = 6

// A Config describes a guest.
type Config struct {
	QEMU, Kernel, Modules string

	MemoryMiB int
	CPUs      int    // 0 is two with KVM, and otherwise one
	Emulate   bool   // even where there is KVM
	Exact     bool   // load the modules byte for byte, as with KVM
	Append    string // for the kernel's command line

	Writable []string // host directories that the guest may change
	// Unconfined runs QEMU without Landlock, under which no program can mount or be setuid.
	Unconfined bool
	// HangLimit is how long the guest may be silent, or a task blocked in its kernel.
	HangLimit time.Duration
	Log       io.Writer // if not nil, gets the kernel's log as it is written

	Devices Devices
}

// Devices is the GPUs of a guest, which something else serves.
type Devices struct {
	Count        int
	QEMUArgs     []string
	Firmware     map[string][]byte // by path under /lib/firmware
	ModuleParams []string          // amdgpu's
	// Files are those that QEMUArgs name, which QEMU gets as descriptors instead.
	Files []*os.File
}

// A Command is what a guest runs.
type Command struct {
	Args, Env []string
	Dir       string

	Stdin          io.Reader
	Stdout, Stderr io.Writer // if they are equal, the output keeps its order
}

// MachineArgs returns what the GPUs need of any QEMU: memory that they can
// map, and a processor that does not send amdgpu down its paths for passthrough.
func MachineArgs(memoryMiB int, cpu string) []string {
	return []string{
		"-machine", "q35,memory-backend=ram",
		"-object", fmt.Sprintf("memory-backend-memfd,id=ram,size=%dM,share=on", memoryMiB),
		"-cpu", cpu + ",hypervisor=off",
	}
}
