package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/hiprtc"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

type builder struct {
	source     string
	options    []string
	compiler   string
	textOnly   bool
	deviceLibs bool

	temp string
}

func (b *builder) generate(output string, targets []string, separate, compress bool) (err error) {
	if b.temp, err = os.MkdirTemp("", "gencode"); err != nil {
		return err
	}
	defer os.RemoveAll(b.temp)

	ids := []string{"host-x86_64-unknown-linux-gnu-"}
	bundler := []string{"-type=o", "-output=" + output, "-input=" + os.DevNull}
	for _, target := range targets {
		object := filepath.Join(b.temp, target)
		if err := b.compile(object, target); err != nil {
			return err
		}
		// HIP crashes on code with no .symtab, so only local symbols go.
		shrink := []string{"--remove-section=.comment"}
		if !slices.Contains(b.options, "-g") { // whose sections would go too
			shrink = append(shrink, "--discard-all")
		}
		if b.textOnly {
			shrink = []string{"-O", "binary", "--only-section=.text"}
		}
		shrunk := object
		if separate {
			shrunk = strings.ReplaceAll(output, "%s", strings.ReplaceAll(target, ":", "_"))
		}
		if err := llvm("llvm-objcopy-22", append(shrink, object, shrunk)...); err != nil {
			return err
		}
		if err := os.Chmod(shrunk, 0o644); err != nil {
			return err
		}
		ids = append(ids, "hipv4-amdgcn-amd-amdhsa--"+target)
		bundler = append(bundler, "-input="+object)
	}
	if separate {
		return nil
	}
	if compress {
		bundler = append(bundler, "-compress", "-compression-level=19")
	}
	return llvm("clang-offload-bundler-22", append(bundler, "-targets="+strings.Join(ids, ","))...)
}

// noPathHash keeps a hash of the source's path out of the symbol table.
const noPathHash = "-fuse-cuid=none"

func (b *builder) compile(object, target string) error {
	args := []string{"--target=amdgcn-amd-amdhsa", "-mcpu=" + target, "-O3"}
	if filepath.Ext(b.source) == ".hip" {
		if b.compiler != "clang" {
			if err := b.hiprtc(object, target); b.compiler == "hiprtc" || !errors.Is(err, hiprtc.ErrTarget) {
				return err
			}
		}
		root, err := moduleRoot()
		if err != nil {
			return err
		}
		args = []string{
			"-x", "hip", "--offload-arch=" + target, "--offload-device-only", "--no-gpu-bundle-output",
			"-nogpuinc", "-include", filepath.Join(root, prelude), noPathHash, "-O3",
			"-fdebug-prefix-map=" + root + "=.", // so that -g gives the same bytes in every clone
		}
	}
	libraries := "-nogpulib"
	if b.deviceLibs {
		libraries = "--rocm-device-lib-path=" + testenv.DeviceLibraries(target)
	}
	return llvm(testenv.LLVM("clang", target), slices.Concat(args, []string{libraries, "-Wno-unused-command-line-argument"},
		b.options, []string{b.source, "-o", object})...)
}

// prelude is the header with which kfdgen does without ROCm's.
const prelude = "cmd/kfdgen/internal/compile/prelude.h"

func moduleRoot() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("go list -m: %w", err)
	}
	return strings.TrimSpace(string(root)), nil
}

// hiprtc uses the release that scripts/install-tools installs, whatever else
// the machine has. The headers are the .h files beside the source.
func (b *builder) hiprtc(object, target string) error {
	root := filepath.Join(testenv.ToolsDir(), "rocm")
	c, err := hiprtc.OpenLibrary(filepath.Join(root, "lib", "libhiprtc.so"))
	if err != nil {
		return fmt.Errorf("%w; scripts/install-tools installs it", err)
	}
	c.CacheDir = ""
	source, err := os.ReadFile(b.source)
	if err != nil {
		return err
	}
	p := hiprtc.Program{
		Name: filepath.Base(b.source), Source: string(source), Target: target,
		Options: append([]string{noPathHash}, b.options...), Headers: map[string]string{},
	}
	headers, err := filepath.Glob(filepath.Join(filepath.Dir(b.source), "*.h"))
	if err != nil {
		return err
	}
	for _, path := range headers {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		p.Headers[filepath.Base(path)] = string(content)
	}
	r, err := c.Compile(p)
	if err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, r.Log)
	return os.WriteFile(object, r.Code, 0o600)
}

// llvm runs one of LLVM's programs.
func llvm(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
