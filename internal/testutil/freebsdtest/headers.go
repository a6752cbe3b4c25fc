// Package freebsdtest has a C compiler judge what gokfd believes of FreeBSD,
// against FreeBSD's own headers, which zig ships.
package freebsdtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// Facts are C expressions that must hold on amd64 and arm64.
type Facts struct {
	Headers []string
	Include string // a directory of further headers, or ""
	True    []string
	// False is one that must not hold: the compiler must be able to disagree.
	False string
}

// Check fails the test unless the compiler confirms the facts.
func (f Facts) Check(t *testing.T) {
	t.Helper()
	for _, target := range []string{"x86_64-freebsd", "aarch64-freebsd"} {
		t.Run(target, func(t *testing.T) {
			out, err := f.compile(t, target, f.True)
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			out, _ = f.compile(t, target, []string{f.False})
			if !strings.Contains(out, "static assertion failed") {
				t.Fatalf("%s passed:\n%s", f.False, out)
			}
		})
	}
	t.Logf("%d assertions for each target", len(f.True))
}

func (f Facts) compile(t *testing.T, target string, facts []string) (string, error) {
	zig, dir := testenv.Tool(t, "zig/bin/zig"), t.TempDir()
	var src strings.Builder
	src.WriteString("#define __user\n#define _WANT_KERNEL_ERRNO\n#include <stddef.h>\n")
	for _, h := range f.Headers {
		fmt.Fprintf(&src, "#include <%s>\n", h)
	}
	for _, fact := range facts {
		fmt.Fprintf(&src, "_Static_assert(%s, \"\");\n", fact)
	}
	// In linuxkpi too, the ioctl macros are FreeBSD's.
	if err := os.Mkdir(filepath.Join(dir, "linux"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"linux/ioctl.h": "#include <sys/ioccom.h>\n", "facts.c": src.String()} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(zig, "cc", "-target", target, "-w", "-I", dir, "-c", "-o", filepath.Join(dir, "facts.o"), filepath.Join(dir, "facts.c"))
	if f.Include != "" {
		cmd.Args = append(cmd.Args, "-I", f.Include)
	}
	cmd.Env = append(os.Environ(), "ZIG_GLOBAL_CACHE_DIR="+t.TempDir(), "ZIG_LOCAL_CACHE_DIR="+t.TempDir())
	out, err := cmd.CombinedOutput()
	return string(out), err
}
