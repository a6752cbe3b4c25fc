package vm

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/initramfs"
	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

// supportModules give the guest its port and the host's files.
var supportModules = []string{"virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"}

// makeInitramfs returns a file that has no name.
func (c *Config) makeInitramfs(cmd Command) (*os.File, error) {
	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "the initramfs")
	if err := c.fill(initramfs.NewArchive(file), cmd); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (c *Config) fill(archive *initramfs.Archive, cmd Command) error {
	release, err := initramfs.KernelRelease(c.Kernel)
	if err != nil {
		return err
	}
	modules, err := initramfs.OpenModules(c.Modules)
	if err != nil {
		return err
	}
	modules.Release = release
	modules.Exact = c.Exact || !c.Emulate

	job := wire.Job{
		GPUs: c.Devices.Count, Writable: c.Writable, HangLimit: c.HangLimit,
		Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, OneOutput: cmd.Stdout == cmd.Stderr,
	}
	if job.Support, err = modules.Add(archive, supportModules...); err != nil {
		return err
	}
	if job.Driver, err = modules.Add(archive, "amdgpu"); err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(job); err != nil {
		return fmt.Errorf("encode the job: %w", err)
	}
	archive.Add(wire.JobFile, encoded.Bytes())

	for name, data := range c.Devices.Firmware {
		archive.Add("/lib/firmware/"+name, data)
	}
	if err := archive.AddSelf(); err != nil {
		return err
	}
	return archive.Close()
}
