//go:build oracle

package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// linkedTools returns a directory of the tools' names, which Debian 13 can see too.
func (b bench) linkedTools(t *testing.T) string {
	dir := suite.TempDir(t)
	out, err := exec.CommandContext(t.Context(), b.kfdinfo, "-link", dir).CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	return dir
}

func TestOracleClangFindsTheNativeTargets(t *testing.T) {
	b, clang := newBench(t), testenv.Program(t, "clang-22")
	dir := b.linkedTools(t)
	for _, name := range []string{"offload-arch", "amdgpu-arch"} {
		// With -### clang prints its steps, each with its target, and runs none.
		script := clang + " -### -x hip -nogpuinc -nogpulib --offload-device-only -c /dev/null --offload-arch=native --offload-arch-tool=" + dir + "/" + name + " 2>&1"
		out := b.output(t, []string{"-gpu", "gfx950,gfx1034,gfx950"}, nil, "sh", "-c", script)
		var got []string
		for _, m := range regexp.MustCompile(`"-target-cpu" "(gfx\w+)"`).FindAllStringSubmatch(out, -1) {
			got = append(got, m[1])
		}
		if !slices.Equal(got, []string{"gfx1034", "gfx950"}) {
			t.Errorf("through %s clang compiles for %v:\n%s", name, got, out)
		}
	}
}

func TestOracleCMakeFindsTheNativeTargets(t *testing.T) {
	suite.Path(t, "/usr/bin/cmake")
	b := newBench(t)
	dir := b.linkedTools(t)
	const project = `cmake_minimum_required(VERSION 3.21)
project(probe LANGUAGES HIP)
message("targets: ${CMAKE_HIP_ARCHITECTURES}.")
`
	simtest.Must(t, os.WriteFile(dir+"/CMakeLists.txt", []byte(project), 0o666))
	out := suite.Command{
		Sim: b.KFDSim, Flags: []string{"-gpu", "gfx90a,gfx1034"}, Dir: dir,
		Env: []string{"HSA_OVERRIDE_GFX_VERSION_2=10.3.0"}, // which Debian's own enumerator would not heed
		Args: []string{
			"cmake", "-B", "build", "-DCMAKE_PROGRAM_PATH=" + dir, "-DCMAKE_HIP_COMPILER=clang++-17", "-DCMAKE_HIP_COMPILER_FORCED=ON",
		},
	}.Run(t)
	if !strings.Contains(out, "targets: gfx90a;gfx1030.") {
		t.Error(out)
	}
}
