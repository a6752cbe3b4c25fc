package corpus

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gokfd/gokfd/hiprtc"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// Clang is the compiler for the host.
const Clang = "clang++-22"

// A Toolchain compiles programs, and keeps what it compiled on disk.
type Toolchain struct {
	dir, tools string
	rtc        *hiprtc.Compiler
	cache      string
}

// NewToolchain finds the compilers. dir is the corpus's directory, and tools
// is where scripts/install-tools puts things.
func NewToolchain(ctx context.Context, dir, tools string) (*Toolchain, error) {
	t := &Toolchain{dir: dir, tools: tools}
	var err error
	if t.rtc, err = hiprtc.OpenLibrary(filepath.Join(tools, "rocm", "lib", "libhiprtc.so")); err != nil {
		return nil, err
	}
	if _, err := output(exec.CommandContext(ctx, Clang, "--version"), nil); err != nil {
		return nil, err
	}
	t.CacheIn(filepath.Join(tools, "corpus-cache"))
	return t, nil
}

// CacheIn changes where compiled programs are kept.
func (t *Toolchain) CacheIn(dir string) { t.cache, t.rtc.CacheDir = dir, dir }

// output runs a command, and puts its diagnostics in the error if it fails.
func output(cmd *exec.Cmd, input []byte) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%.4000s", cmd.Path, err, &stderr)
	}
	return stdout, nil
}

// clang compiles source, unless it has before, and returns the path of the result.
func (t *Toolchain) clang(ctx context.Context, compiler, source string, args ...string) (string, error) {
	version, err := output(exec.CommandContext(ctx, compiler, "--version"), nil)
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s %q %s", version, args, source))
	path := filepath.Join(t.cache, fmt.Sprintf("clang-%x", key[:16]))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(t.cache, 0o777); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(t.cache, "work")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	made := filepath.Join(work, "out")
	cmd := exec.CommandContext(ctx, compiler, append([]string{"-w", "-o", made}, args...)...)
	if _, err := output(cmd, []byte(source)); err != nil {
		return "", err
	}
	return path, os.Rename(made, path)
}

// Compile returns the code object of a program.
func (t *Toolchain) Compile(ctx context.Context, p *Program, b Build) ([]byte, error) {
	options := []string{"-" + b.Level, "-std=c++17", "-w"}
	if b.Wave64 {
		options = append(options, "-mwavefrontsize64")
	}
	if !b.Clang && !b.Generic {
		r, err := t.rtc.Compile(hiprtc.Program{Source: p.Source, Target: b.Target, Options: options})
		if err != nil {
			return nil, err
		}
		return r.Code, nil
	}
	processor, err := b.processor()
	if err != nil {
		return nil, err
	}
	header, err := t.hipHeader()
	if err != nil {
		return nil, err
	}
	path, err := t.clang(ctx, testenv.LLVM("clang++", processor), header+p.Source, append(options,
		"--offload-arch="+processor, "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-cuid=corpus",
		"--rocm-device-lib-path="+testenv.DeviceLibraries(processor),
		"-D__HIPCC_RTC__", fmt.Sprint("-D__AMDGCN_WAVEFRONT_SIZE=", b.Wave()), "-x", "hip", "-")...)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// hipHeader returns the text that hipRTC puts before every program, so that clang sees the same HIP.
func (t *Toolchain) hipHeader() (string, error) {
	path := filepath.Join(t.tools, "rocm", "lib", "libhiprtc-builtins.so")
	f, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	symbols, err := f.DynamicSymbols()
	if err != nil {
		return "", err
	}
	// The symbols have no sizes; a second one holds the length of the first.
	from := map[string][]byte{}
	for _, s := range symbols {
		if strings.HasPrefix(s.Name, "__hipRTC_header") {
			section := f.Sections[s.Section]
			data, err := section.Data()
			if err != nil {
				return "", err
			}
			from[s.Name] = data[s.Value-section.Addr:]
		}
	}
	text, size := from["__hipRTC_header"], from["__hipRTC_header_size"]
	if text == nil || size == nil {
		return "", fmt.Errorf("%s does not hold hipRTC's header", path)
	}
	return string(text[:f.ByteOrder.Uint32(size)]) + "\n", nil
}

// Expect compiles a program for the host, runs it as if waves had the given
// number of lanes, and returns each case's result. Undefined behaviour traps.
func (t *Toolchain) Expect(ctx context.Context, p *Program, wave int) ([]Result, error) {
	source, err := concatenate(t.dir, "harness/job.h", "harness/host.h")
	if err != nil {
		return nil, err
	}
	source += p.Source + "int main() { return host::serve({\n"
	for _, c := range p.Cases {
		source += fmt.Sprintf("{%q, host::bind(%[1]s)},\n", c.Kernel)
	}
	path, err := t.clang(ctx, Clang, source+"}); }\n", "-std=c++17", "-O0", "-ffp-contract=off", "-fexcess-precision=16",
		"-fsanitize=undefined", "-fsanitize-trap=undefined", "-x", "c++", "-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a kernel may have an endless loop
	defer cancel()
	stdout, err := output(exec.CommandContext(ctx, path), Jobs(p.Cases, wave))
	if err != nil {
		return nil, fmt.Errorf("on the host: %w", err)
	}
	return Results(p.Cases, stdout)
}

// HIPRunner returns the path of a program that runs [Jobs] through AMD's HIP
// runtime. Its one argument is a code object.
func (t *Toolchain) HIPRunner(ctx context.Context) (string, error) {
	source, err := concatenate(t.dir, "harness/job.h", "harness/hip.cpp")
	if err != nil {
		return "", err
	}
	lib := filepath.Join(t.tools, "rocm", "lib")
	return t.clang(ctx, Clang, source, "-std=c++20", "-x", "c++", "-", "-L"+lib, "-Wl,-rpath,"+lib, "-lamdhip64")
}
