//go:build linux || freebsd

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gokfd/gokfd/internal/testutil/clitest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// noGPU is a machine with no sign of a GPU, whatever this one has.
type noGPU struct{ ioctl.Driver }

func (noGPU) Open(string) (int, error) { return -1, syscall.ENOENT }
func (noGPU) Topology() fs.FS          { return fstest.MapFS{} }
func (noGPU) Host() fs.FS              { return fstest.MapFS{} }

func TestScripts(t *testing.T) {
	root := testenv.Root(t)
	kfdrun := func(ts *testscript.TestScript, want string, args []string) {
		if got := run(args, noGPU{ioctl.System()}, ts.Stdout(), ts.Stderr()); strconv.Itoa(got) != want {
			ts.Fatalf("exit status %d, want %s", got, want)
		}
	}
	scripts, _ := filepath.Glob(filepath.Join(root, "testdata", "kfdrun", "*.txtar"))
	testscript.RunT(serial{t}, testscript.Params{
		Files: scripts,
		Setup: func(env *testscript.Env) error {
			env.Setenv("MODULES", filepath.Join(root, "testdata", "module"))
			env.Setenv("SAMPLES", filepath.Join(root, "testdata", "kfdrun"))
			env.Setenv("BUGS", filepath.Join(root, "testdata", "mistakes", "bugs.bundle"))
			env.Setenv("VECADD", filepath.Join(root, "internal", "vecadd", "vecadd.bundle"))
			env.T().(serial).Chdir(env.WorkDir)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"kfdrun": func(ts *testscript.TestScript, _ bool, args []string) { kfdrun(ts, "0", args) },
			// status N kfdrun ARG...
			"status":  func(ts *testscript.TestScript, _ bool, args []string) { kfdrun(ts, args[0], args[2:]) },
			"floats":  writeNumbers[float32],
			"doubles": writeNumbers[float64],
		},
	})
}

// serial runs the scripts one at a time, as the command runs in this process
// and needs its working directory.
type serial struct{ *testing.T }

func (serial) Parallel()     {}
func (serial) Verbose() bool { return testing.Verbose() }
func (s serial) Run(name string, f func(testscript.T)) {
	s.T.Run(name, func(t *testing.T) { f(serial{t}) })
}

// writeNumbers is the script command "floats FILE VALUE...".
func writeNumbers[T float32 | float64](ts *testscript.TestScript, _ bool, args []string) {
	var data []byte
	for _, arg := range args[1:] {
		v, err := strconv.ParseFloat(arg, 64)
		ts.Check(err)
		data, err = binary.Append(data, binary.LittleEndian, T(v))
		ts.Check(err)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

func TestOutputsAreWrittenTogetherOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	check := func(want string) {
		t.Helper()
		files, _ := os.ReadDir(dir)
		got, _ := os.ReadFile(path)
		if info, err := os.Stat(path); err != nil || string(got) != want || info.Mode() != 0o600 || len(files) != 1 {
			t.Errorf("the file holds %q, want %q; the directory has %v", got, want, files)
		}
	}
	first := argument{path: path, write: true, data: []byte("new")}
	if writeOutputs([]argument{first, {path: dir, write: true}}) == nil {
		t.Error("a directory was overwritten")
	}
	check("old")
	if err := writeOutputs([]argument{first, {path: os.DevNull, write: true, data: []byte("x")}}); err != nil {
		t.Error(err)
	}
	check("new")
}

func TestFullOutput(t *testing.T) {
	modules := filepath.Join(testenv.Root(t), "testdata", "module")
	clitest.CheckFullOutput(t, func(args []string, stdout, stderr io.Writer) int {
		return run(args, nil, stdout, stderr)
	}, []string{"-list", filepath.Join(modules, "host.elf")}, []string{"-list", "-json", filepath.Join(modules, "host.elf")})
}

// A cutter empties a file at the first write.
type cutter string

func (path cutter) Write(b []byte) (int, error) { return len(b), os.Truncate(string(path), 0) }

func TestAFileThatShrinksIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, testenv.Testdata(t, "module/units.bundle"), 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	if status := run([]string{"-list", path}, nil, cutter(path), &stderr); status != 1 || !strings.Contains(stderr.String(), "shrank") {
		t.Errorf("exit status %d: %s", status, &stderr)
	}
}

func TestJSONIsValid(t *testing.T) {
	library := filepath.Join(testenv.Root(t), "testdata", "module", "host.elf")
	for pattern, want := range map[string]int{"": 14, "second": 7, "nothing": 0} {
		var stdout bytes.Buffer
		run([]string{"-list", "-json", library, pattern}, nil, &stdout, io.Discard)
		var got struct {
			Version int
			Objects []any `json:"code_objects"`
		}
		if err := json.Unmarshal(stdout.Bytes(), &got); err != nil || got.Version != 1 || len(got.Objects) != want {
			t.Errorf("pattern %q: version %d, %d code objects, %v", pattern, got.Version, len(got.Objects), err)
		}
	}
}
