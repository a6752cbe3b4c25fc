//go:build oracle

package ioctl

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// TestOracleFreeBSDHeaders compiles the driver's headers against FreeBSD's own,
// which zig ships, and has the compiler confirm what gokfd sends there.
func TestOracleFreeBSDHeaders(t *testing.T) {
	facts := freebsdFacts(t)
	for _, target := range []string{"x86_64-freebsd", "aarch64-freebsd"} {
		t.Run(target, func(t *testing.T) {
			if out, err := assertOnFreeBSD(t, target, facts); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			// The compiler must be able to disagree.
			linux := fmt.Sprintf("AMDKFD_IOC_GET_VERSION == %#xU", uint32(AMDKFD_IOC_GET_VERSION))
			if out, _ := assertOnFreeBSD(t, target, []string{linux}); !strings.Contains(out, "static assertion failed") {
				t.Fatalf("the Linux number passed for FreeBSD's:\n%s", out)
			}
		})
	}
	t.Logf("%d assertions for each target, over %d requests and %d structs", len(facts), len(requestNames), len(allStructs))
}

// freebsdFacts returns C expressions that must hold.
func freebsdFacts(t *testing.T) (facts []string) {
	for _, r := range requestNames {
		n, err := r.req.FreeBSD()
		if err != nil {
			t.Fatal(err)
		}
		facts = append(facts, fmt.Sprintf("%s == %#xU", r.name, n))
	}
	facts = append(facts, headersOf(t, testenv.Linux7).layoutFacts()...)
	for name, value := range map[string]freebsd.Errno{
		"O_RDWR": freebsd.O_RDWR, "O_CLOEXEC": freebsd.O_CLOEXEC, "INHERIT_NONE": freebsd.INHERIT_NONE,
		"PROT_NONE": freebsd.PROT_NONE, "PROT_READ": freebsd.PROT_READ, "PROT_WRITE": freebsd.PROT_WRITE,
		"MAP_SHARED": freebsd.MAP_SHARED, "MAP_PRIVATE": freebsd.MAP_PRIVATE, "MAP_FIXED": freebsd.MAP_FIXED,
		"MAP_ANON": freebsd.MAP_ANON, "MAP_NOCORE": freebsd.MAP_NOCORE, "SIG_BLOCK": freebsd.SIG_BLOCK, "SIG_SETMASK": freebsd.SIG_SETMASK,

		"EPERM": freebsd.EPERM, "ENOENT": freebsd.ENOENT, "ESRCH": freebsd.ESRCH, "EINTR": freebsd.EINTR,
		"EIO": freebsd.EIO, "ENXIO": freebsd.ENXIO, "EBADF": freebsd.EBADF, "EDEADLK": freebsd.EDEADLK,
		"ENOMEM": freebsd.ENOMEM, "EACCES": freebsd.EACCES, "EFAULT": freebsd.EFAULT, "EBUSY": freebsd.EBUSY,
		"EEXIST": freebsd.EEXIST, "ENODEV": freebsd.ENODEV, "EISDIR": freebsd.EISDIR, "EINVAL": freebsd.EINVAL,
		"EMFILE": freebsd.EMFILE, "ENOTTY": freebsd.ENOTTY, "ENOSPC": freebsd.ENOSPC, "EAGAIN": freebsd.EAGAIN,
		"EOPNOTSUPP": freebsd.EOPNOTSUPP, "EADDRINUSE": freebsd.EADDRINUSE, "ETIMEDOUT": freebsd.ETIMEDOUT,
		"ECONNREFUSED": freebsd.ECONNREFUSED, "ENOSYS": freebsd.ENOSYS, "ECANCELED": freebsd.ECANCELED,
	} {
		facts = append(facts, fmt.Sprintf("%s == %d", name, value))
	}
	return facts
}

func assertOnFreeBSD(t *testing.T, target string, facts []string) (string, error) {
	zig, uapi, dir := testenv.Tool(t, "zig/bin/zig"), headersOf(t, testenv.Linux7).uapi, t.TempDir()
	src := "#define __user\n"
	for _, h := range []string{"stddef.h", "errno.h", "fcntl.h", "signal.h", "sys/mman.h", "linux/kfd_ioctl.h", "drm/amdgpu_drm.h"} {
		src += "#include <" + h + ">\n"
	}
	for _, fact := range facts {
		src += fmt.Sprintf("_Static_assert(%s, \"\");\n", fact)
	}
	// In linuxkpi too, the ioctl macros are FreeBSD's.
	if err := os.Mkdir(filepath.Join(dir, "linux"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"linux/ioctl.h": "#include <sys/ioccom.h>\n", "facts.c": src} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(zig, "cc", "-target", target, "-w", "-I", dir, "-I", uapi, "-c", "-o", filepath.Join(dir, "facts.o"), filepath.Join(dir, "facts.c"))
	cmd.Env = append(os.Environ(), "ZIG_GLOBAL_CACHE_DIR="+t.TempDir(), "ZIG_LOCAL_CACHE_DIR="+t.TempDir())
	out, err := cmd.CombinedOutput()
	return string(out), err
}
