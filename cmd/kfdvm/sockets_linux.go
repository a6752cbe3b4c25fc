package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/vm"
	"github.com/gokfd/gokfd/sim/simpci"
)

// serveNameless serves the GPUs from files that lose their names at once, so that
// even SIGKILL leaves nothing behind. QEMU reaches them through descriptors.
func serveNameless(gpus simpci.Config) (devices vm.Devices, stop func(), err error) {
	name, err := os.MkdirTemp("", "kfdvm")
	if err != nil {
		return devices, nil, err
	}
	defer os.RemoveAll(name)
	dir, err := os.Open(name)
	if err != nil {
		return devices, nil, err
	}
	// This path is short enough for a socket, and needs no quotes among QEMU's arguments.
	path := fmt.Sprint("/proc/self/fd/", dir.Fd())
	server, err := gpus.Listen(filepath.Join(path, "gpu"))
	if err != nil {
		return devices, nil, errors.Join(fmt.Errorf("serve the GPU in %s: %w", name, err), dir.Close())
	}
	devices = vm.Devices{Count: len(gpus.Profiles), QEMUArgs: server.QEMUArgs(), Firmware: server.Firmware(), ModuleParams: server.ModuleParams()}
	stop = func() {
		server.Close() // first, since it removes its files by the directory's descriptor
		dir.Close()
		for _, file := range devices.Files {
			file.Close()
		}
	}
	entries, err := dir.Readdirnames(0)
	for _, entry := range entries {
		file, openErr := os.OpenFile(filepath.Join(path, entry), unix.O_PATH, 0)
		devices.Files = append(devices.Files, file)
		err = errors.Join(err, openErr)
	}
	if err != nil {
		stop()
		return vm.Devices{}, nil, err
	}
	return devices, stop, nil
}
