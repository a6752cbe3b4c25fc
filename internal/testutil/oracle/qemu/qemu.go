// Package qemu lets tests run programs on the real amdgpu: kfdvm boots the
// Debian kernels that scripts/install-tools unpacks.
package qemu

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// Series lists the kernels.
var Series = []string{"6.1", "6.12", "7.3"}

// Programs is a directory that has kfdvm, and whatever its guests are to run.
type Programs string

// Build builds kfdvm and more commands, such as "./cmd/kfdcheck".
func Build(t testing.TB, packages ...string) Programs {
	t.Helper()
	p := Programs(t.TempDir())
	runGo(t, append([]string{"build", "-buildvcs=false", "-ldflags=-s", "-o", string(p), "./cmd/kfdvm"}, packages...))
	return p
}

// AddTests builds the tests of a package, such as "./hsa", as hsa.test.
func (p Programs) AddTests(t testing.TB, pkg string, flags ...string) {
	t.Helper()
	runGo(t, slices.Concat([]string{"test", "-c", "-vet=off", "-o", p.Path(filepath.Base(pkg) + ".test")}, flags, []string{pkg}))
}

func runGo(t testing.TB, args []string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = testenv.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// Path returns where one of the programs is.
func (p Programs) Path(name string) string { return filepath.Join(string(p), name) }

// Flags returns kfdvm's flags for a kernel series.
func Flags(t testing.TB, series string) []string {
	t.Helper()
	kernel := testenv.Tool(t, "guests/"+series)
	return []string{"-qemu", testenv.Tool(t, "guests/qemu"), "-kernel", filepath.Join(kernel, "vmlinuz"), "-modules", filepath.Join(kernel, "modules")}
}

// Command returns a run of kfdvm with more arguments, which have the programs on
// their PATH. It is killed in time for the test to say what it had printed.
func (p Programs) Command(t *testing.T, series string, args ...string) *exec.Cmd {
	t.Helper()
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-10*time.Second))
		t.Cleanup(cancel)
	}
	cmd := exec.CommandContext(ctx, p.Path("kfdvm"), append(Flags(t, series), args...)...)
	cmd.Env = append(os.Environ(), "PATH="+string(p)+":/usr/bin:/bin:/usr/sbin:/sbin")
	return cmd
}
