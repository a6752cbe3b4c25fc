//go:build linux || freebsd || darwin

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

func TestAResolvedLinkStillActsAsRocminfo(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(dir)
	self := dir + "/kfdinfo"
	if err := errors.Join(os.WriteFile(self, nil, 0o755), os.Mkdir("bin", 0o777), os.Symlink("../kfdinfo", "bin/rocminfo")); err != nil {
		t.Fatal(err)
	}
	machine := topotest.Machine{Tree: topotest.New(110000)}
	asRocminfo := func(words ...string) {
		t.Helper()
		runOn(machine, "", words...).want(t, 0, `(?m)^  Name: +gfx1100`, "acting as rocminfo")
	}
	asItself := func(words ...string) {
		t.Helper()
		runOn(machine, "", words...).want(t, 0, `^1 GPU`, "^$")
	}
	onPath := "PATH=/nowhere:" + dir + "/bin"
	asRocminfo(onPath, self)
	asRocminfo("ROCM_PATH="+dir, self)
	asItself(self)
	asItself(onPath, "kfdinfo")
	asItself(onPath, self, "-format", "text")
	asItself(onPath, dir+"/another/kfdinfo")
	if err := os.Symlink("kfdinfo", "rocminfo"); err != nil {
		t.Fatal(err)
	}
	asRocminfo(self)

	device, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0) // as a terminal is one
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	if tool, _ := (process{stdout: device, env: topotest.Env()}).identify([]string{self}); tool != nil {
		t.Error("a person at a terminal gets rocminfo's format")
	}
}

func TestEveryNameSurvivesResolving(t *testing.T) {
	machine := topotest.Machine{Tree: topotest.New(110000, 90010)}
	install := func(links ...string) (env, self string) {
		dir, _ := filepath.EvalSymlinks(t.TempDir())
		self = dir + "/kfdinfo"
		simtest.Must(t, os.WriteFile(self, nil, 0o755))
		for _, link := range links {
			simtest.Must(t, os.MkdirAll(filepath.Dir(dir+"/"+link), 0o777))
			simtest.Must(t, os.Symlink(self, dir+"/"+link))
		}
		return "ROCM_PATH=" + dir, self
	}
	const both, first = "^gfx1100\ngfx90a\n$", "^gfx1100\n$"
	for link, want := range map[string]string{
		"bin/rocm_agent_enumerator": both, "llvm/bin/amdgpu-arch": both, "lib/llvm/bin/offload-arch": both,
		"llvm/bin/amdgpu-offload-arch": first, "bin/mygpu": first,
		"bin/mymcpu": "^PLUM_BONITO\n$", "bin/myarchgpu": "^amdgcn-gfx1100\n$",
	} {
		env, self := install(link)
		runOn(machine, "", env, self).want(t, 0, want, "acting as "+filepath.Base(link)+", [^;]*;[^;]*$")
	}

	// With several links, a flag tells which is meant.
	env, self := install("bin/rocminfo", "bin/rocm_agent_enumerator", "bin/offload-arch")
	runOn(machine, "", env, self, "-t", "GPU").want(t, 0, both, "^$")
	runOn(machine, "", env, self, "-name").want(t, 0, "^gfx1100\ngfx90a:", "^$")
	runOn(machine, "", env, self, "--only=amdgpu").want(t, 0, both, "^$")
	runOn(machine, "", env, self, "-targets").want(t, 0, both, "^$")
	runOn(machine, "", env, self, "-d", "gfx900").want(t, 2, "^$", "-d")
	runOn(machine, "", env, self).want(t, 0, "HSA Agents", "if you meant rocm_agent_enumerator or offload-arch, .*kfdinfo -link")
	simtest.Must(t, os.WriteFile(filepath.Dir(self)+"/bin/target.lst", []byte("gfx906\n"), 0o666))
	runOn(machine, "", env, self, "-t", "GPU").want(t, 0, "^gfx906\n$", "^$")
}

func TestLinkLeavesOtherProgramsAlone(t *testing.T) {
	self, dir := filepath.Join(t.TempDir(), "kfdinfo"), t.TempDir()
	simtest.Must(t, os.WriteFile(self, []byte("ours"), 0o755))
	simtest.Must(t, os.WriteFile(dir+"/offload-arch", []byte("LLVM's"), 0o755))
	simtest.Must(t, os.Symlink(self, dir+"/rocminfo"))
	err := linkAll(self, dir)
	entries, _ := os.ReadDir(dir)
	if err == nil || !strings.Contains(err.Error(), "offload-arch exists and is not kfdinfo") || len(entries) != 2 {
		t.Fatalf("got %v, and the files %v", err, entries)
	}

	simtest.Must(t, os.Remove(dir+"/offload-arch"))
	simtest.Must(t, linkAll(self, dir))
	simtest.Must(t, linkAll(self, dir))
	entries, _ = os.ReadDir(dir)
	for _, e := range entries {
		text, _ := os.ReadFile(dir + "/" + e.Name())
		if !e.Type().IsRegular() || string(text) != "ours" || len(entries) != len(tools) {
			t.Errorf("%v, one of %d files, holds %q", e, len(entries), text)
		}
	}
}

func TestSaveKeepsLinksAndSharesAnOpenFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("old", nil, 0o600), os.Link("old", "hard")); err != nil {
		t.Fatal(err)
	}
	run("kfdinfo -sim gfx1100 -save hard").want(t, 0, "gfx1100", "^$")
	run("kfdinfo -topology old").want(t, 0, "gfx1100", "^$")

	out, err := os.Create("out")
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	process{nil, out, out, topotest.Env(), nil}.run([]string{"kfdinfo", "-sim", "gfx1100", "-save", "out"})
	text, _ := os.ReadFile("out")
	result{stdout: string(text)}.want(t, 0, `(?s)^A KFD topology.*-- end --\n1 GPU`, "")
}
