package vm

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/initramfs"
	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

// The descriptors that QEMU inherits. Nothing has a name, so nothing is left behind.
const (
	initramfsFD = 3 + iota
	portFD
	monitorFD
	firstDeviceFD
)

var kernelParameters = []string{
	"console=ttyS0", "quiet",
	"panic=-1", "oops=panic", "unknown_nmi_panic", // an NMI asks a hung guest for a backtrace
	// A busy host must not look like broken hardware.
	"no_timer_check", "tsc=reliable", "nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1",
	"mitigations=off", "cryptomgr.notests", // these only cost time
	"LD_LIBRARY_PATH=" + initramfs.LibraryDir,
}

// checkQEMU fails unless QEMU runs, and can attach the GPUs.
func (c *Config) checkQEMU() error {
	ctx, cancel := context.WithTimeout(context.Background(), c.HangLimit)
	defer cancel()
	about, err := exec.CommandContext(ctx, c.QEMU, "-version").CombinedOutput()
	if err != nil {
		return fmt.Errorf("cannot run QEMU; install version 10.1 or later, or name it with -qemu: %w%s", err, excerpt("It says", string(about)))
	}
	options, _ := exec.CommandContext(ctx, c.QEMU, "-device", "vfio-user-pci,help").Output() // its status tells nothing
	if bytes.Contains(options, []byte("socket=")) {
		return nil
	}
	version, _, _ := strings.Cut(string(about), "\n")
	return fmt.Errorf("%s is too old, or was built without vfio-user-pci (%s); install QEMU 10.1 or later, or name one with -qemu", c.QEMU, version)
}

// haveKVM reports whether this user can make a virtual machine that the processor
// runs. Some hosts without that ability offer a KVM that boots only special kernels.
func haveKVM() bool {
	about, _ := os.ReadFile("/proc/cpuinfo") // without it, there are no flags
	flags := strings.Fields(string(about))
	if !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return false
	}
	const createVM = 0xae01
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer kvm.Close()
	machine, _, errno := unix.Syscall(unix.SYS_IOCTL, kvm.Fd(), createVM, 0)
	return errno == 0 && unix.Close(int(machine)) == nil
}

func (c *Config) qemuArgs() []string {
	accelerator, cpu, cpus := "kvm", "host", 2
	if c.Emulate {
		accelerator, cpu, cpus = "tcg", "Nehalem", 1
	}
	if c.CPUs != 0 {
		cpus = c.CPUs
	}
	args := append(MachineArgs(c.MemoryMiB, cpu),
		"-accel", accelerator, "-smp", strconv.Itoa(cpus),
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", c.Kernel, "-initrd", pathOfFD(initramfsFD), "-append", c.commandLine(),
		"-serial", "stdio",
		"-chardev", fmt.Sprint("socket,id=monitor,fd=", monitorFD), "-monitor", "chardev:monitor",
		"-chardev", fmt.Sprint("socket,id=port,fd=", portFD),
		"-device", "pcie-root-port,id=virtio,chassis=1,hotplug=off",
		"-device", virtio(0, "virtio-serial-pci,max_ports=2,multifunction=on"),
		"-device", "virtserialport,chardev=port,name="+wire.PortName,
	)
	args = append(args, share(1, wire.RootTag, "/", ",readonly=on")...)
	for i, dir := range c.Writable {
		args = append(args, share(2+i, wire.WritableTag(i), dir, "")...)
	}
	return append(args, c.Devices.args()...)
}

func pathOfFD(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// args returns QEMUArgs with the descriptors of the files in the place of their names.
func (d Devices) args() []string {
	var pairs [][]string
	for i, file := range d.Files {
		pairs = append(pairs, []string{file.Name(), pathOfFD(firstDeviceFD + i)})
	}
	slices.SortFunc(pairs, func(a, b []string) int { return len(b[0]) - len(a[0]) }) // one name may start another
	replacer := strings.NewReplacer(slices.Concat(pairs...)...)
	args := make([]string, len(d.QEMUArgs))
	for i, arg := range d.QEMUArgs {
		args[i] = replacer.Replace(arg)
	}
	return args
}

// virtio places a device among the functions of one card. 9p cannot recover from
// a reset, and Linux 6.8 and later spare such a card one when they suspend.
func virtio(function int, device string) string {
	return fmt.Sprintf("%s,bus=virtio,addr=0.%d,x-pcie-pm-no-soft-reset=on", device, function)
}

func share(function int, tag, dir, options string) []string {
	dir = strings.ReplaceAll(dir, ",", ",,")
	return []string{
		"-fsdev", fmt.Sprintf("local,id=%s,path=%s,security_model=none,multidevs=remap%s", tag, dir, options),
		"-device", virtio(function, fmt.Sprintf("virtio-9p-pci,fsdev=%s,mount_tag=%[1]s", tag)),
	}
}

// commandLine puts the user's words last, so that they prevail.
func (c *Config) commandLine() string {
	line := strings.Join(kernelParameters, " ")
	for _, parameter := range c.Devices.ModuleParams {
		line += " amdgpu." + parameter
	}
	return line + " " + c.Append
}
