package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/internal/testutil/clitest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// machine is a simulated kernel that passes for the real one, with defects.
type machine struct {
	ioctl.Driver
	topology, host fs.FS
	openErr        error
}

func (m machine) Capabilities() ioctl.Capabilities { return ioctl.Capabilities{} }
func (m machine) Host() fs.FS                      { return m.host }

func (m machine) Topology() fs.FS {
	if m.topology != nil {
		return m.topology
	}
	return m.Driver.Topology()
}

func (m machine) Open(path string) (int, error) {
	if m.openErr != nil {
		return -1, m.openErr
	}
	return m.Driver.Open(path)
}

func TestCommand(t *testing.T) {
	empty := fstest.MapFS{}
	cpuOnly := fstest.MapFS{
		"generation_id":      {Data: []byte("1\n")},
		"nodes/0/gpu_id":     {Data: []byte("0\n")},
		"nodes/0/properties": {Data: []byte("cpu_cores_count 2\nsimd_count 0\n")},
	}
	refusedCard := fstest.MapFS{"sys/bus/pci/drivers/amdgpu/0000:03:00.0/vendor": {Data: []byte("0x1002\n")}}
	none := machine{topology: empty, host: empty}
	for name, c := range map[string]struct {
		machine machine
		minor   uint32
		args    string
		status  int
		words   []string
	}{
		"a GPU":          {words: []string{"GPU 0 (gfx1100)", "hardware\nok (1024 elements)\n"}},
		"second GPU":     {args: "-device 1 -n 255", words: []string{"GPU 1 (gfx90a)", "ok (255 elements)\n"}},
		"one element":    {args: "-sim gfx1100-smallbar -n 1", words: []string{"simulated\nok (1 elements)\n"}},
		"a million":      {args: "-sim gfx1103 -n 1000003", words: []string{"ok (1000003 elements)\n"}},
		"fallback":       {machine: none, words: []string{"no AMD GPU on this machine: running on the simulator", "simulated\nok (1024 elements)\n"}},
		"no fallback":    {machine: none, args: "-sim off", status: 77, words: []string{"/dev/kfd"}},
		"no GPU node":    {machine: machine{topology: cpuOnly, host: refusedCard}, status: 1, words: []string{"dmesg", "-sim gfx1100"}},
		"no /dev/kfd":    {machine: machine{openErr: syscall.ENOENT}, status: 1, words: []string{"/dev/kfd", "container", "-sim gfx1100"}},
		"no permission":  {machine: machine{openErr: syscall.EACCES}, status: 1, words: []string{"/dev/kfd", "permission denied", "group", "-sim gfx1100"}},
		"old kernel":     {minor: 6, status: 1, words: []string{"too old", "Linux 6.1", "-sim gfx1100"}},
		"no such device": {args: "-device 2", status: 1, words: []string{"no device 2"}},
		"no elements":    {args: "-n 0", status: 2, words: []string{"-n must be"}},
		"no profile":     {args: "-sim gfx7", status: 2, words: []string{"gfx7", "gfx1100"}},
		"help":           {args: "-h", words: []string{"Examples:"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.machine.Driver = simtest.New(t, sim.Config{KFDMinor: c.minor}, "gfx1100,gfx90a")
			var out strings.Builder
			if status := run(strings.Fields(c.args), c.machine, &out, &out); status != c.status {
				t.Errorf("exit status %d, want %d: %s", status, c.status, &out)
			}
			for _, w := range c.words {
				if !strings.Contains(out.String(), w) {
					t.Errorf("the output lacks %q: %s", w, &out)
				}
			}
		})
	}
}

func TestEveryProfile(t *testing.T) {
	for _, profile := range simtest.AllProfiles() {
		var out strings.Builder
		if status := run([]string{"-sim", profile}, nil, &out, &out); status != 0 {
			t.Errorf("%s: exit status %d: %s", profile, status, &out)
		}
	}
}

func TestTheResultComesFromTheMachineCode(t *testing.T) {
	// A VOP2 instruction has its opcode in bits 30 to 25.
	const opcodeShift, addF32, subF32 = 25, 3, 4
	code := vecadd.Code("gfx1100")
	file, err := elf.NewFile(bytes.NewReader(code))
	simtest.Must(t, err)
	text, patched := file.Section(".text"), 0
	for at := text.Offset; at < text.Offset+text.Size; at += 4 {
		// v_add_f32 of two vector registers.
		if word := binary.LittleEndian.Uint32(code[at:]); word>>opcodeShift == addF32 && word&0x100 != 0 {
			binary.LittleEndian.PutUint32(code[at:], word+(subF32-addF32)<<opcodeShift)
			patched++
		}
	}
	if patched != 1 {
		t.Fatalf("found %d additions", patched)
	}
	dev, err := gputest.Simulate(t, "gfx1100").Device(0)
	simtest.Must(t, err)
	simtest.WantError(t, addAndCheck(dev, code, 1024), nil, "1024 of 1024 elements are wrong", "out[0] = 0.16666666")
}

func TestCompile(t *testing.T) {
	t.Setenv("ROCM_PATH", filepath.Dir(testenv.Tool(t, "rocm/lib")))
	t.Setenv("GOKFD_CACHE", "off")
	var out strings.Builder
	if status := run([]string{"-sim", "gfx1100", "-compile"}, nil, &out, &out); status != 0 || !strings.Contains(out.String(), "with hipRTC\nok") {
		t.Errorf("exit status %d: %s", status, &out)
	}
}

func TestFullOutput(t *testing.T) {
	clitest.CheckFullOutput(t, func(args []string, stdout, stderr io.Writer) int {
		return run(args, nil, stdout, stderr)
	}, []string{"-sim", "gfx1100"})
}
