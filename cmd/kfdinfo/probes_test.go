//go:build linux || freebsd || darwin

package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
	"github.com/gokfd/gokfd/sim"
)

// With profilesVariable set, the test binary is kfdinfo on a machine of those GPUs.
const profilesVariable = "KFDINFO_TEST_GPUS"

func TestMain(m *testing.M) {
	if profiles := os.Getenv(profilesVariable); profiles != "" {
		driver, err := sim.New(profiles)
		if err != nil {
			panic(err)
		}
		os.Exit(runAsProgram(driver))
	}
	os.Exit(m.Run())
}

// An installation is a directory like /opt/rocm, whose bin has the tools' names.
type installation string

const installedGPUs = "gfx90a,gfx1100,gfx90a"

func (i installation) command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = []string{"PATH=" + string(i) + "/bin:" + os.Getenv("PATH"), "ROCM_PATH=" + string(i), "LC_ALL=C", profilesVariable + "=" + installedGPUs}
	return cmd
}

// shell returns what a script prints. It must succeed, with nothing on standard error.
func (i installation) shell(t *testing.T, script string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := i.command(t, "/bin/sh", "-ec", script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Errorf("%s: %v\n%s", script, err, &stderr)
	}
	return string(out)
}

func install(t *testing.T) installation {
	self, err := os.Executable()
	simtest.Must(t, err)
	i := installation(t.TempDir())
	out, err := i.command(t, self, "-link", string(i)+"/bin").CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	return i
}

// Each probe runs a tool as a project's build does, and reads the output by that
// project's rules.
func TestProbesOfBuildScripts(t *testing.T) {
	i := install(t)
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, probe := range []struct {
		who, script string
		read        func(output string) string
		want        string
	}{
		{
			// It splits the output into words, drops gfx000 and cuts off features. vLLM's build takes its list from here.
			"CMake", `"$ROCM_PATH/bin/rocm_agent_enumerator" -t GPU`,
			func(out string) string { return words(regexp.MustCompile(`gfx000|:\S*`).ReplaceAllString(out, "")) },
			"gfx90a gfx1100 gfx90a",
		},
		// With --offload-arch=native each line is a target, and the exit status must be 0.
		{"clang 20", "amdgpu-arch", nil, "gfx90a\ngfx1100\ngfx90a\n"},
		{"clang 22", "offload-arch", nil, "gfx90a\ngfx1100\ngfx90a\n"},
		// It turns each space into a list's separator, so there must be none to spare.
		{"PyTorch's build", `rocm_agent_enumerator | grep -v gfx000 | sort -u | xargs | tr -d '\n'`, nil, "gfx1100 gfx90a"},
		{"PyTorch's count of GPUs", `rocminfo | grep -Ec 'Name:.*[[:space:]]gfx'`, nil, "3\n"},
		{
			// It takes the rest of the first line that has "amd" in lower case, and splits that at "--".
			"Triton 2", `"$ROCM_PATH/bin/rocminfo"`,
			func(out string) string {
				return words(strings.Replace(regexp.MustCompile("amd.*").FindString(out), "--", " ", 1))
			},
			"amdgcn-amd-amdhsa gfx90a:sramecc+:xnack-",
		},
		{"AOTriton", "rocm_agent_enumerator -name | grep -v generic | head -n 1 | cut -d : -f 1", nil, "gfx90a\n"},
		// All of the output must be one target, however many GPUs there are.
		{"vLLM 0.2", "amdgpu-offload-arch", strings.TrimSpace, "gfx90a"},
		{
			// AITER, which vLLM uses, resolves the path and takes the end of the first line with "gfx" in any case.
			"AITER", `"$(realpath "$(command -v rocminfo)")" | grep -i gfx | head -n 1 | sed 's/.*://'`, strings.TrimSpace, "gfx90a",
		},
		{
			// It splits the output into agents, and takes the count of each whose type is GPU.
			"AITER's compute units", "rocminfo",
			func(out string) (counts string) {
				for _, agent := range regexp.MustCompile(`Agent\s*\d+`).Split(out, -1) {
					if regexp.MustCompile(`Device Type.*GPU`).MatchString(agent) {
						counts += regexp.MustCompile(`Compute Unit\s*:\s*(\d+)`).FindStringSubmatch(agent)[1] + " "
					}
				}
				return counts
			},
			"104 96 104 ",
		},
		{"AOMP's code name", `amdgpu-offload-arch -m | cut -d " " -f 2`, nil, "ALDEBARAN\n"},
		{"hipfort", "myarchgpu", nil, "amdgcn-gfx90a\n"},
		{"AOMP", "mygpu -d gfx900", nil, "gfx90a\n"},
		{"a link of another name", `cd "$ROCM_PATH"; ln -s bin/amdgpu-arch gpus; ./gpus | uniq | wc -l`, strings.TrimSpace, "3"},
		{"a loop that reads its input", "printf 'a\\nb\\n' | while read -r x; do mygpu; done", words, "gfx90a gfx90a"},
	} {
		got := i.shell(t, probe.script)
		if probe.read != nil {
			got = probe.read(got)
		}
		if got != probe.want {
			t.Errorf("%s finds %q, want %q", probe.who, got, probe.want)
		}
	}
}

// PyTorch counts the lines that match this, and a container may have no list of products.
func TestAGPUWithoutAProductNameCountsOnce(t *testing.T) {
	r := piped(topotest.New(90012, 100100).Text(), "rocminfo")
	r.want(t, 0, "Marketing Name: +AMD Radeon Graphics", "^$")
	names := regexp.MustCompile(`Name:.*[ \t]gfx.*`).FindAllString(r.stdout, -1)
	if len(names) != 2 {
		t.Errorf("two GPUs are counted as %q", names)
	}
}

// A shell with pipefail fails a pipeline whose first command dies of SIGPIPE.
func TestAReaderMayLeaveEarly(t *testing.T) {
	i := install(t)
	self, err := os.Executable()
	simtest.Must(t, err)
	lines := [][]string{{self, "-format", "rocminfo"}, {self, "-watch"}}
	for _, tool := range tools {
		lines = append(lines, []string{filepath.Join(string(i), "bin", tool.name)})
	}
	for _, args := range lines {
		reader, writer, err := os.Pipe()
		simtest.Must(t, err)
		simtest.Must(t, reader.Close())
		var stderr strings.Builder
		cmd := i.command(t, args...)
		cmd.Stdout, cmd.Stderr = writer, &stderr
		err = errors.Join(cmd.Run(), writer.Close())
		if err != nil || stderr.Len() > 0 {
			t.Errorf("%q: %v\n%s", args, err, &stderr)
		}
	}
}

func TestWatchEndsWellWhenInterrupted(t *testing.T) {
	self, err := os.Executable()
	simtest.Must(t, err)
	cmd := installation(t.TempDir()).command(t, self, "-watch", "-interval", "1h")
	out, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	simtest.Must(t, cmd.Start())
	_, err = out.Read(make([]byte, 1))
	simtest.Must(t, errors.Join(err, cmd.Process.Signal(os.Interrupt), cmd.Wait()))
}
