//go:build oracle && linux

package amdkfd

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/oracle/qemu"
)

// onEachMachine runs a subtest for each kernel and each chip. Between them the
// machines have every device of kfdvm, and the first GPU has a large BAR.
func onEachMachine(t *testing.T, f func(t *testing.T, series string, gpus []string)) {
	machines := [][]string{{"gfx90a", "gfx90a-smallbar"}, {"gfx1100", "gfx1100-smallbar"}, {"gfx1103"}}
	for _, series := range qemu.Series {
		for _, gpus := range machines {
			t.Run(series+"/"+gpus[0], func(t *testing.T) {
				t.Parallel()
				f(t, series, gpus)
			})
		}
	}
}

func gpuFlag(gpus []string) []string { return []string{"-gpu", strings.Join(gpus, ",")} }

// quietKernel fails if the kernel has complained of anything but the blocks that the device lacks.
var quietKernel = check{
	name:    "kernel log",
	command: `dmesg | grep -q amdgpu && ! dmesg | grep -Ev 'ommand line: |disabled ip block' | grep -E 'WARNING:|BUG:|\*ERROR\*|amdgpu.*(page fault|[Tt]imeout|timed out|failed to respond|GPU reset)'`,
}

// TestOracleVirtualGPU runs kfdcheck on each device, and the table of raw calls.
func TestOracleVirtualGPU(t *testing.T) {
	programs := qemu.Build(t, guestPackage, "./cmd/kfdcheck")
	onEachMachine(t, func(t *testing.T, series string, gpus []string) {
		var checks []check
		for i, gpu := range gpus {
			c := check{name: "kfdcheck on " + gpu, command: fmt.Sprint("kfdcheck -timeout 2m -device ", i), verify: onlySkips(series)}
			c.want = `(?s)Linux amdkfd, on a GPU that kfdvm simulates, ` + strings.TrimSuffix(gpu, "-smallbar") + `.*\n\d+ passed, 0 failed, \d skipped on a simulated GPU\ngokfd: will run`
			if i == 0 {
				c.want += `\nROCr:  will run\nHIP:   will run\nearned: GOKFD_FEATURES=all\n$`
			} else { // it differs from the first only in its BAR
				c.command += " -run '^(interrupt|sdma|lds|scratch|queues|runtime|teardown|mmio)$'"
			}
			checks = append(checks, c)
		}
		table := check{
			name: "table", command: "GODEBUG=asyncpreemptoff=1 guest gpu-table", provokes: true,
			want:   "CREATE_QUEUE for AQL = ok", // or every variant of it would be refused for one reason
			verify: func(t *testing.T, output string) { checkTable(t, "amdkfd/"+series+"-"+gpus[0]+".txt", output) },
		}
		runChecks(t, programs, series, gpuFlag(gpus), append(checks, quietKernel, table)...)
	})
}

// onlySkips fails unless each probe that kfdcheck skipped is of something that the
// kernel lacks, as Debian builds it.
func onlySkips(series string) func(*testing.T, string) {
	lacks := map[string][]string{"6.1": {"runtime-enable", "dmabuf", "svm"}, "6.12": {"svm"}}[series]
	return func(t *testing.T, output string) {
		for _, m := range regexp.MustCompile(`(?m)^(\S+) +skip .*`).FindAllStringSubmatch(output, -1) {
			if !slices.Contains(lacks, m[1]) {
				t.Error(m[0])
			}
		}
	}
}
