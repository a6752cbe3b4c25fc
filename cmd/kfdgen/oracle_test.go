//go:build oracle && linux

package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
)

const (
	onGfx1100 = "-cc clang-22 -targets gfx1100 "
	// withoutROCm makes a result the same whatever this machine has.
	withoutROCm = " -nogpuinc -nogpulib"
)

func content(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func deviceLibraries(t *testing.T) {
	testenv.Program(t, "clang-22")
	t.Setenv("HIP_DEVICE_LIB_PATH", testenv.Tool(t, "rocm-device-libs/lib/amdgcn/bitcode"))
}

// Every package that kfdgen serves is generated again, in another directory.
func TestOracleCommittedBindings(t *testing.T) {
	testenv.Program(t, "clang-22")
	root := testenv.Root(t)
	directive := regexp.MustCompile(`(?m)^//go:generate go run (?:\S+/kfdgen|\.\./\.\.) (.*)$`)
	files := []string{"cmd/kfdgen/internal/sample/doc.go", "bench/internal/kernels/doc.go"}
	generated, err := fs.Glob(os.DirFS(root), "examples/*/kernels_gen.go")
	if err != nil || len(generated) == 0 {
		t.Fatalf("no example has bindings: %v", err)
	}
	for _, path := range generated {
		files = append(files, filepath.Join(filepath.Dir(path), "main.go"))
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			dir := filepath.Join(root, filepath.Dir(file))
			inDirWith(t)
			must(t, os.CopyFS(".", os.DirFS(dir)))
			outputs := []string{"kernels_gen.go", "kernels_gen.bundle"}
			for _, name := range outputs {
				must(t, os.Remove(name))
			}
			own, flags, _ := strings.Cut(directive.FindStringSubmatch(string(content(t, filepath.Base(file))))[1], " -- ")
			expect(t, cli.OK, "-cc clang-22 "+own+" -- "+flags+withoutROCm)
			for _, name := range outputs {
				if !bytes.Equal(content(t, name), content(t, filepath.Join(dir, name))) {
					t.Errorf("%s is stale: run go generate with clang 22 and no ROCm", name)
				}
			}
		})
	}
}

func TestOracleNoPathsNorDebugInformation(t *testing.T) {
	testenv.Program(t, "clang-22")
	const source = `#include "file.h"
		template <class F> struct Holder { F f; };
		template <class F> __global__ void apply(Holder<F> h, const char** out) { out[0] = __FILE__, out[1] = header(); }
		auto lambda = [] {};
		template __global__ void apply(Holder<decltype(lambda)>, const char**);`
	generate := func(dir, spelled, flags string) (bindings []byte, code *elf.File, raw []byte) {
		inDirWith(t, dir+"/k.hip", source, dir+"/file.h", "__device__ inline const char* header() { return __FILE__; }")
		here, err := os.Getwd()
		must(t, err)
		expect(t, cli.OK, onGfx1100+"K "+strings.Replace(spelled, "$PWD", here, 1)+"k.hip -- "+flags+withoutROCm)
		entries, err := loader.Entries(content(t, "k_gen.bundle"))
		must(t, err)
		code, err = elf.NewFile(bytes.NewReader(entries[0].Data))
		must(t, err)
		return content(t, "k_gen.go"), code, entries[0].Data
	}
	bindings, code, raw := generate(".", "", "")
	if code.Section(".debug_info") != nil || !bytes.Contains(raw, []byte("k.hip\x00")) {
		t.Error("the code has debug information, or lacks __FILE__")
	}
	for dir, spelled := range map[string]string{"a": "a/", "b/c": "$PWD/b/c/", ".": "./"} {
		if otherBindings, _, otherRaw := generate(dir, spelled, ""); !bytes.Equal(bindings, otherBindings) || !bytes.Equal(raw, otherRaw) {
			t.Errorf("the output differs for %sk.hip:\n%s", spelled, otherBindings)
		}
	}
	if _, code, _ = generate(".", "", "-g"); code.Section(".debug_line") == nil {
		t.Error("with -g the code has no line numbers")
	}
}

func TestOracleRefusals(t *testing.T) {
	testenv.Program(t, "clang-22")
	for _, c := range []struct{ file, source, says string }{
		{"k.hip", "struct B { int a : 3; }; __global__ void k(int, B bits) {}", "k.hip: kernel k: parameter bits (B): B::a is a bit field"},
		{"k.hip", "struct B { int a : 3; }; struct O { B b[2]; }; __global__ void k(O*) {}", "kernel k: parameter 1 (O*): member b: B::a is a bit field"},
		{"k.hip", "struct B { int a : 3; }; __device__ B v;", "variable v: B::a is a bit field"},
		{"k.hip", "struct V { __device__ virtual void f() {} }; __global__ void k(V* v) {}", "kernel k: parameter v (V*): V has virtual"},
		{"k.hip", "struct S { int a; }; __global__ void k(int S::*m) {}", "a pointer to a member"},
		{"k.hip", "__attribute__((nodebug)) __global__ void k() {}", "no debug information"},
		{"k.hip", "template <class T> __global__ void k(T) {}", "a template needs an instance"},
		{"k.hip", "#ifdef __gfx942__\n__global__ void k() {}\n#endif", "kernel k: it is compiled for gfx942, and not for gfx1100"},
		{"k.hip", "struct S {\n#ifdef __gfx942__\nint\n#else\nfloat\n#endif\na; }; __global__ void k(S s) {}", "kernel k: parameter s (S) is not the same for gfx1100 and gfx942"},
		{"k.hip", "__global__ void k() { oops }", "k.hip:1:23: error"},
		{"k.cu", "#include <cuda_runtime.h>", "That header is CUDA's"},
		{"k.cl", "kernel void k(global real* x) {}", "list them first and add -join"},
		{"k.cl", "kernel void k(read_only image2d_t picture) {}", "kernel k: parameter picture (opencl_image2d_ro_t*): gokfd cannot pass an image"},
		{"k.cl", "struct S { local int* p; }; kernel void k(global struct S* s) {}", "parameter s (S*): member p: the host cannot make a pointer to local"},
	} {
		inDirWith(t, c.file, c.source)
		expect(t, cli.Failure, "-cc clang-22 -targets gfx1100,gfx942 K "+c.file+" --"+withoutROCm, c.says)
		if entries, err := os.ReadDir("."); err != nil || len(entries) != 1 {
			t.Errorf("after a failure the directory holds %v, %v", entries, err)
		}
	}
}

func TestOracleSkipAndWarnings(t *testing.T) {
	testenv.Program(t, "clang-22")
	inDirWith(t, "k.hip", "#warning look\nstruct B { int a : 3; }; __global__ void odd(B) {} __global__ void plain() {}")
	log := expect(t, cli.OK, "-cc clang-22 -targets gfx1100,gfx942 -skip ^odd$ kernels k.hip")
	bindings := string(content(t, "kernels_gen.go"))
	if strings.Count(log, "warning: look") != 1 || strings.Contains(bindings, "Odd") || !strings.Contains(bindings, "func loadKernels(") {
		t.Errorf("%s\n%s", log, bindings)
	}
}

func TestOracleTypedefsInTemplates(t *testing.T) {
	testenv.Program(t, "clang-22")
	const types = "typedef struct { int a; } Pair; namespace n { typedef enum { A } Mode; } typedef union { int a; } Any;\n"
	inDirWith(t, "plain.hip", types+"__global__ void plain(Pair* p) {}", "k.hip", types+`
		template <class T, int N> struct Row { T a[N]; };
		template <class R, class T, int N, class... More> __global__ void k(R r, T* p, More... more) {}
		template __global__ void k<Row<Any, 2>, const Pair, 2, int, n::Mode>(Row<Any, 2>, const Pair*, int, n::Mode);`)
	expect(t, cli.OK, onGfx1100+"K k.hip plain.hip --"+withoutROCm)
	var got []string
	for _, found := range regexp.MustCompile(`(?m)^type ([A-Z]\w*)`).FindAllSubmatch(content(t, "k_gen.go"), -1) {
		got = append(got, string(found[1]))
	}
	if want := []string{"K", "KRecorder", "KAny", "KNMode", "KPair", "KRowAny2"}; !slices.Equal(got, want) {
		t.Errorf("the exported types are %v, want %v", got, want)
	}
}

// The attribute that a refused launch names must help, and a __local array is no cause for a warning.
func TestOracleLargeOpenCLWorkgroup(t *testing.T) {
	deviceLibraries(t)
	dev, err := gputest.Simulate(t, "gfx1100").DefaultDevice()
	must(t, err)
	s, err := dev.NewStream()
	must(t, err)
	launch := func(attribute string) error {
		inDirWith(t, "k.cl", attribute+` kernel void k(int n) { volatile local int a[512]; a[get_local_id(0)] = n; }`)
		if log := expect(t, cli.OK, onGfx1100+"K k.cl"); log != "" {
			t.Errorf("kfdgen warns: %s", log)
		}
		module, err := dev.LoadFile("k_gen.bundle")
		must(t, err)
		k, err := module.Kernel("k")
		must(t, err)
		return errors.Join(s.Launch(k, hsa.Cover(512, 512), int32(1)), s.Sync(t.Context()))
	}
	refusal := launch("")
	if !errors.Is(refusal, hsa.ErrInvalid) {
		t.Fatalf("without an attribute: %v", refusal)
	}
	must(t, launch(regexp.MustCompile(`__attribute__.*\)`).FindString(refusal.Error())))
}

func TestOracleSaysWhatToInstall(t *testing.T) {
	clang := testenv.Program(t, "clang-22")
	for _, pattern := range []string{"/opt/rocm", "/usr/include/hip", "/usr/lib/*/amdgcn", "/usr/lib/llvm-*/lib/clang/*/amdgcn"} {
		if found, _ := filepath.Glob(pattern); found != nil {
			t.Skip("this machine has ROCm in ", found)
		}
	}
	for _, name := range []string{"ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "CONDA_PREFIX"} {
		t.Setenv(name, "")
	}
	inDirWith(t, "include.hip", "#include <hip/hip_runtime.h>", "vector.hip", "__global__ void k(float4) {}",
		"print.hip", `__global__ void k() { printf("x"); }`, "k.cl", "kernel void k(global int* p) { *p = get_global_id(0); }",
		"plain.hip", "__global__ void k() {}")
	expect(t, cli.Failure, onGfx1100+"K include.hip", "libamdhip64-dev")
	expect(t, cli.Failure, onGfx1100+"K vector.hip", "libamdhip64-dev")
	expect(t, cli.Failure, onGfx1100+"K print.hip", "Install rocm-device-libs")
	expect(t, cli.Failure, onGfx1100+"K k.cl", "Install rocm-device-libs")

	t.Setenv("PATH", t.TempDir())
	expect(t, cli.Failure, "K plain.hip", "install clang and lld, or hipcc")
	link := filepath.Join(os.Getenv("PATH"), "clang-22")
	must(t, os.WriteFile(link, content(t, clang), 0o777)) // a copy has no lld beside it
	expect(t, cli.Failure, "K plain.hip", "install lld")
	must(t, os.Remove(link))
	must(t, os.Symlink(clang, link))
	expect(t, cli.OK, "-targets gfx1100 K plain.hip")
}

func TestOracleLLVMReadsTheBundle(t *testing.T) {
	bundler := testenv.Program(t, "clang-offload-bundler-22")
	bundle, object := filepath.Join(testenv.Root(t), "examples/mlp/kernels_gen.bundle"), filepath.Join(t.TempDir(), "object")
	out, err := exec.Command(bundler, "-unbundle", "-type=o", "-targets=hipv4-amdgcn-amd-amdhsa--gfx90a", "-input="+bundle, "-output="+object).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	code, err := loader.Parse(content(t, object))
	must(t, err)
	if code.Target.Processor != "gfx90a" || code.Kernels[0].Name != "dense" {
		t.Errorf("LLVM found %v for %v", code.Kernels[0].Name, code.Target)
	}
}
