package topology

import (
	"errors"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

const (
	releaseFile       = "proc/sys/kernel/osrelease"
	amdgpuVersionFile = amdgpuModuleDir + "/version"
)

// A Kernel describes the operating system's driver, not a GPU function. A field
// whose value could not be found is zero.
type Kernel struct {
	Release      string // of Linux
	AMDGPU       string // the module's version, which only AMD's own builds have
	Major, Minor int    // KFD's interface
	XNACK        bool   // the process's GPUs retry after a page fault
	// Err is the [ExplainOpen] error for a /dev/kfd that would not open.
	Err error
}

// ReadKernel describes the driver behind src. KFD tells its version only to an
// ioctl, so this is the one function of the package that opens /dev/kfd. That wakes
// no GPU.
func ReadKernel(src Source) Kernel {
	k := Kernel{Release: readName(src.Host(), releaseFile), AMDGPU: readName(src.Host(), amdgpuVersionFile)}
	switch src := src.(type) {
	case *Snapshot:
		k.Major, k.Minor, k.XNACK = src.header.Int("kfd_major"), src.header.Int("kfd_minor"), src.header.Int("xnack") != 0
	case ioctl.Driver:
		// Where the kernel never forgets a process, a version is not worth one.
		if !src.Capabilities().NoExitCleanup {
			k.Err = k.ask(src)
		}
	}
	return k
}

func (k *Kernel) ask(d ioctl.Driver) error {
	fd, err := d.Open(ioctl.KFDPath)
	for errors.Is(err, syscall.EINTR) {
		fd, err = d.Open(ioctl.KFDPath)
	}
	if err != nil {
		return ExplainOpen(d, ioctl.KFDPath, err)
	}
	defer func() { _ = d.CloseFD(fd) }() // nothing was written
	var version ioctl.GetVersionArgs
	if ioctl.Call(d, fd, ioctl.AMDKFD_IOC_GET_VERSION, &version) == nil {
		k.Major, k.Minor = int(version.MajorVersion), int(version.MinorVersion)
		if limit := d.Capabilities().MaxMinor; limit != 0 {
			k.Minor = min(k.Minor, int(limit))
		}
	}
	query := ioctl.SetXnackModeArgs{XnackEnabled: -1}
	k.XNACK = ioctl.Call(d, fd, ioctl.AMDKFD_IOC_SET_XNACK_MODE, &query) == nil && query.XnackEnabled > 0
	return nil
}
