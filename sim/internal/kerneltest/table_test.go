package kerneltest

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/oracle/amdkfd"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/machine"
)

// TestOracleIoctlTable holds the simulator to the transcripts that
// TestOracleRealKernel holds the real kernels to. It needs no emulator.
func TestOracleIoctlTable(t *testing.T) {
	needLinux(t)
	for series, minor := range map[string]uint32{"6.12": 17, "6.1": 11} {
		t.Run(series, func(t *testing.T) {
			var got strings.Builder
			for _, c := range amdkfd.Table {
				runCase(t, c, minor, &got)
			}
			compare(t, series, got.String())
		})
	}
}

// TestOracleGPUTable does the same for the transcripts of TestOracleVirtualGPU.
func TestOracleGPUTable(t *testing.T) {
	needLinux(t)
	for series, minor := range map[string]uint32{"6.1": 11, "6.12": 17, "7.3": 23} {
		for _, gpu := range []string{"gfx90a", "gfx1100", "gfx1103"} {
			t.Run(series+"/"+gpu, func(t *testing.T) {
				var got strings.Builder
				for _, c := range amdkfd.GPUTable {
					// The second GPU keeps a profile from bringing its own kernel, of before 2026.
					d, err := sim.Config{KFDMinor: minor, HardwareOnly: true}.New(gpu, "gfx942")
					simtest.Must(t, err)
					simhook.Of(d).Tune(func(k *simhook.Knobs) { k.NoSVM = series != "7.3" }) // as Debian builds them
					c.Run(amdkfd.Machine{Driver: d}, &got)
					simtest.Must(t, d.Close())
				}
				compare(t, series+"-"+gpu, got.String())
			})
		}
	}
}

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" || os.Getpagesize() != 4096 {
		t.Skip("the transcripts have the errnos and the page size of Linux on amd64")
	}
}

func compare(t *testing.T, name, got string) {
	want := string(testenv.Testdata(t, "amdkfd/"+name+".txt"))
	if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("-Linux +simulator:\n%s", diff)
	}
}

func runCase(t *testing.T, c amdkfd.Case, minor uint32, transcript *strings.Builder) {
	m, err := machine.New(machine.Config{Minor: minor, Topology: fstest.MapFS{
		"generation_id":      {Data: []byte("1\n")},
		"nodes/0/gpu_id":     {Data: []byte("0\n")},
		"nodes/0/properties": {Data: []byte("cpu_cores_count 1\nsimd_count 0\n")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	m.Tune(func(k *simhook.Knobs) { k.NoSVM = true }) // as Debian builds its kernels
	d, err := m.NewLocal(machine.Hardware)
	if err != nil {
		t.Fatal(err)
	}
	c.Run(amdkfd.Machine{Driver: d, Sleepers: sleepers, Interrupt: m.InterruptWaits}, transcript)
}

// sleepers counts the goroutines that are blocked in a simulated ioctl.
func sleepers() (n int) {
	stacks := make([]byte, 1<<18)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, " [select") && strings.Contains(stack, "machine.(*Local).Ioctl") {
			n++
		}
	}
	return n
}
