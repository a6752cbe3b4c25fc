// Kfdvm runs a command in a virtual machine whose own amdgpu drives a virtual
// AMD GPU. See docs/reference/kfdvm.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/vm"
	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/sim/simpci"
)

const synopsis = `Usage: kfdvm [-gpu PROFILE[,PROFILE...]] [-qemu PROGRAM] -kernel VMLINUZ -modules DIR -- COMMAND...
       kfdvm [-gpu PROFILE] -listen SOCKET

Boots Linux under QEMU with a virtual AMD GPU that the kernel's own amdgpu
drives, runs the command there, and exits with its status. The driver is real;
the firmware, caches and shaders are simulated. The guest has no network. It sees
this machine's files, and its changes to them are lost when it ends.

With -listen it only serves the GPU over vfio-user, for a guest of your own.`

const examples = `  kfdvm -kernel /boot/vmlinuz-$(uname -r) -modules /lib/modules/$(uname -r) -- kfdcheck
  kfdvm -gpu gfx90a,gfx90a -kernel bzImage -modules lib/modules/7.3.0 -write . -- kfdcheck -report kfdcheck.zip
  GOKFD_TEST_DEVICE=real go test -exec kfdvm ./...
  kfdvm -gpu gfx1103 -listen /tmp/gpu.sock`

// noGPU is the profile of a guest that has the driver and nothing for it to drive.
const noGPU = "none"

// options is what the command line says.
type options struct {
	gpus   simpci.Config
	guest  vm.Config
	socket string

	profiles        string
	vramMiB         uint
	strict, verbose bool
}

// guestFlags mean nothing with -listen.
var guestFlags = []string{"qemu", "kernel", "modules", "append", "cpus", "emulate", "exact", "hang", "write", "unconfined"}

func main() {
	actAsInit()
	// A message that nobody reads must neither end the command nor change the status.
	cli.SurviveClosedPipes()
	out := outlets{newOutlet(os.Stdout), newOutlet(os.Stderr)}
	if sameFile(os.Stdout, os.Stderr) {
		out.stderr = out.stdout
	}
	status := run(os.Args[1:], out)
	whole := out.drain()
	if !whole && status == cli.OK {
		status = cli.Failure
	}
	os.Exit(status)
}

func sameFile(a, b *os.File) bool {
	first, err := a.Stat()
	if err != nil {
		return false
	}
	second, err := b.Stat()
	return err == nil && os.SameFile(first, second)
}

func run(args []string, out outlets) (status int) {
	c := cli.New("kfdvm", synopsis, examples, out.stdout, out.stderr)
	defer c.Finish(&status)
	o := defineFlags(c.FlagSet)
	if status, done := c.ParseArgs(args); done {
		return status
	}
	if err := o.check(c.FlagSet); err != nil {
		return c.Misuse("%v", err)
	}

	report := &reporter{w: c.Stderr, verbose: o.verbose || o.gpus.Trace > 0 || o.socket != ""}
	o.gpus.OnViolation, o.gpus.OnMessage = report.violation, report.message
	if o.verbose {
		o.guest.Log = c.Stderr
	}
	var err error
	if o.socket != "" {
		err = listen(c, o, out)
	} else {
		status, err = boot(o, c.Args(), out)
	}
	violations := report.summarize()
	switch {
	case err != nil:
		return c.Fail(cli.Failure, err)
	case o.strict && status == cli.OK && violations > 0:
		return cli.Failure
	}
	return status
}

func defineFlags(f *flag.FlagSet) *options {
	o := new(options)
	f.StringVar(&o.profiles, "gpu", "gfx1100", "a `PROFILE` for each of one or two GPUs, with a comma: "+strings.Join(simpci.Profiles(), ", ")+"; or "+noGPU)
	f.UintVar(&o.vramMiB, "vram", 2048, "each GPU's memory in `MiB`, a power of two")
	f.BoolVar(&o.gpus.RuntimePM, "sleep", false, "let an idle gfx11 GPU go to sleep, which costs it PCIe atomics")
	f.IntVar(&o.gpus.Trace, "trace", 0, "log what the GPU does: `LEVEL` 1 is queues, 2 packets, and 3 registers")
	f.BoolVar(&o.strict, "strict", false, "exit 1 if the command succeeds but there was a violation")
	f.BoolVar(&o.verbose, "v", false, "print the logs of the kernel and the GPU on standard error")
	f.StringVar(&o.socket, "listen", "", "only serve the GPU at the Unix socket `SOCKET`, and write its firmware to SOCKET.firmware")

	f.StringVar(&o.guest.QEMU, "qemu", "qemu-system-x86_64", "the `PROGRAM` that is QEMU 10.1 or later")
	f.StringVar(&o.guest.Kernel, "kernel", "", "the kernel to boot, `VMLINUZ` (default: this machine's)")
	f.StringVar(&o.guest.Modules, "modules", "", "that kernel's `DIR`ectory of modules (default: /lib/modules/RELEASE)")
	f.StringVar(&o.guest.Append, "append", "", "more `WORDS` for the kernel's command line, such as amdgpu.sched_policy=1")
	f.IntVar(&o.guest.MemoryMiB, "memory", 2048, "the guest's memory in `MiB`")
	f.IntVar(&o.guest.CPUs, "cpus", 0, "give the guest `N` processors (default: 2 with KVM, otherwise 1)")
	f.BoolVar(&o.guest.Emulate, "emulate", false, "do not use KVM")
	f.BoolVar(&o.guest.Exact, "exact", false, "load modules with their signatures and tracing tables, which is slow without KVM")
	f.BoolVar(&o.guest.Unconfined, "unconfined", false, "run QEMU without Landlock, as a wrapper that is setuid or mounts needs; the guest can then read your processes' memory")
	f.DurationVar(&o.guest.HangLimit, "hang", 2*time.Minute, "give up on a guest that is silent, or has a task blocked in its kernel, for this `DURATION`")
	f.Func("write", "let the guest change the directory `DIR` of this machine; may be repeated", o.addWritable)
	return o
}

func (o *options) addWritable(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("not a directory")
	case len(o.guest.Writable) == vm.MaxWritable:
		return fmt.Errorf("more than %d directories; name one that holds several", vm.MaxWritable)
	case dir == "/":
		return errors.New("name a directory below the root")
	}
	for _, own := range wire.KernelDirs {
		if strings.HasPrefix(dir+"/", own+"/") {
			return fmt.Errorf("the guest has a %s of its own; name a directory outside it", own)
		}
	}
	o.guest.Writable = append(o.guest.Writable, dir)
	return nil
}

// check completes the options, and says what is wrong with the command line.
func (o *options) check(f *flag.FlagSet) error {
	const leastMemoryMiB = 512
	switch {
	case o.guest.MemoryMiB < leastMemoryMiB:
		return fmt.Errorf("-memory must be %d or more", leastMemoryMiB)
	case o.guest.CPUs < 0:
		return errors.New("-cpus must not be negative")
	case o.guest.HangLimit < time.Second:
		return errors.New("-hang must be 1s or more")
	case o.vramMiB == 0 || o.vramMiB > 1<<20 || o.vramMiB&(o.vramMiB-1) != 0:
		return errors.New("-vram is in MiB, and must be a power of two, such as 4096")
	case o.gpus.Trace < 0 || o.gpus.Trace > 3:
		return errors.New("-trace must be from 0 to 3")
	case o.socket == "" && f.NArg() == 0:
		return errors.New("no command to run")
	case o.socket != "":
		if err := o.checkListen(f); err != nil {
			return err
		}
	}
	o.gpus.VRAM = uint64(o.vramMiB) << 20
	return o.parseProfiles()
}

func (o *options) checkListen(f *flag.FlagSet) (err error) {
	if f.NArg() > 0 {
		return errors.New("give -listen or a command, not both")
	}
	if o.profiles == noGPU {
		return errors.New("-listen needs a GPU to serve")
	}
	f.Visit(func(given *flag.Flag) {
		if slices.Contains(guestFlags, given.Name) {
			err = fmt.Errorf("-listen boots no guest, so it takes no -%s", given.Name)
		}
	})
	return err
}

func (o *options) parseProfiles() error {
	if o.profiles == noGPU {
		return nil
	}
	for name := range strings.SplitSeq(o.profiles, ",") {
		name = strings.TrimSpace(name)
		if !slices.Contains(simpci.Profiles(), name) {
			return fmt.Errorf("unknown profile %q; -gpu takes %s", name, strings.Join(simpci.Profiles(), ", "))
		}
		o.gpus.Profiles = append(o.gpus.Profiles, name)
	}
	return o.gpus.Check()
}
