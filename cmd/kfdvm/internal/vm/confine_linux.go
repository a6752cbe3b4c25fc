package vm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

// The guest is root, and can reach the share of the host's root itself, with nothing
// over its /dev, /proc and /sys. Those hold the memory of other processes. So QEMU,
// which serves the share, runs under Landlock and cannot read their files.

// neededByQEMU is what it may read there all the same.
var neededByQEMU = []string{
	"/dev/kvm", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom",
	"/proc/cpuinfo", "/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage",
}

// Landlock forbids moving a file to another directory unless a rule allows it,
// which no rule can before its second version.
const (
	landlockVersion = 2
	fileRights      = unix.LANDLOCK_ACCESS_FS_READ_FILE
	directoryRights = fileRights | unix.LANDLOCK_ACCESS_FS_REFER
)

// CanConfine reports whether this kernel can keep a guest out of [wire.KernelDirs].
func CanConfine() bool {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && version >= landlockVersion
}

// confineThread keeps the calling thread and its children, for good, from reading
// the files under [wire.KernelDirs], but for some exceptions.
func confineThread(exceptions []string) error {
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: directoryRights}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(rules))

	allowed, err := readableRoots()
	if err != nil {
		return err
	}
	for _, path := range slices.Concat(allowed, neededByQEMU, exceptions) {
		if err := allowReading(rules, path); err != nil {
			return fmt.Errorf("allow reading %s: %w", path, err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// readableRoots lists the root directory, without links, which could lead anywhere.
func readableRoots() (paths []string, err error) {
	entries, err := os.ReadDir("/")
	for _, entry := range entries {
		path := "/" + entry.Name()
		if entry.Type() != os.ModeSymlink && !slices.Contains(wire.KernelDirs, path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// allowReading adds a rule for a file, or for all that is under a directory.
func allowReading(rules uintptr, path string) error {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil //nolint:nilerr // what we cannot reach, QEMU cannot either
	}
	defer file.Close()
	rule := unix.LandlockPathBeneathAttr{Allowed_access: fileRights, Parent_fd: int32(file.Fd())}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		rule.Allowed_access = directoryRights
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 && !errors.Is(errno, unix.EBADFD) { // which is for a file that Landlock leaves alone
		return errno
	}
	return nil
}
