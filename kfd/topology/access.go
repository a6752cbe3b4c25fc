package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// ExplainOpen turns err, from opening /dev/kfd or a render node at path, into
// a [*Diagnosis] whose advice fits the errno. errors.Is still finds the errno.
func ExplainOpen(src Source, path string, err error) error {
	if err == nil {
		return nil
	}
	diag := &Diagnosis{Cause: CauseRefused, Err: err}
	var advice string
	switch {
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EPERM) && isFreeBSD(src):
		diag.Cause, advice = CausePermission, permissionAdvice(src, path)
	case errors.Is(err, syscall.EPERM):
		diag.Cause, advice = CauseNotGranted, "a device cgroup denies it, so groups won't help; "+askForGPU
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errors.ErrUnsupported):
		diag.Cause, advice = CauseNoDevice, "KFD has a GPU, but the device file is not here; "+passDevices
		var why *Diagnosis
		if sys, err := Discover(src, nil); errors.As(err, &why) && len(sys.Hidden) == 0 {
			diag.Cause, diag.noHardware, advice = why.Cause, why.noHardware, why.Message
		} else if isFreeBSD(src) {
			advice = "KFD has a GPU, but the device file is not here; in a jail, unhide it with a devfs rule"
		}
	case errors.Is(err, syscall.ENOMEM):
		advice = "older kernels say this when KFD accepted no GPU; see " + kernelLog
	case errors.Is(err, syscall.EINVAL):
		advice = "KFD may be locked for a GPU reset or a suspend; try again, and see " + kernelLog
	case errors.Is(err, syscall.ENOSPC):
		advice = "too many processes use the GPU; end some"
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		advice = "close some files, or raise `ulimit -n`"
	default:
		advice = "see " + kernelLog
	}
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	diag.Message = fmt.Sprintf("open %s: %v (%s)", path, err, advice)
	return diag
}

// CheckAccess reports whether the process may open /dev/kfd and the GPU's
// render node, without opening either. The error is that of [ExplainOpen].
func CheckAccess(src Source, gpu *Node) error {
	host := src.Host()
	if host == nil {
		return nil
	}
	for _, path := range []string{ioctl.KFDPath, gpu.RenderNode()} {
		info, err := fs.Stat(host, path[1:])
		if err == nil {
			err = mayOpen(path, info)
		}
		if err != nil {
			return ExplainOpen(src, path, err)
		}
	}
	return nil
}

// permissionAdvice goes by the file's own group. Its name differs between
// systems, and in a container it may have none, or another number.
func permissionAdvice(src Source, path string) string {
	var info fs.FileInfo
	if host := src.Host(); host != nil {
		info, _ = fs.Stat(host, strings.TrimPrefix(path, "/")) // the advice is then general
	}
	gid, ok := groupOf(info)
	switch {
	case isFreeBSD(src) && (!ok || !inGroup(gid)):
		return "run as root, or join group video with `pw groupmod video -m $USER` and log in again; if the device belongs to another group, give it to video in /etc/devfs.rules"
	case !ok:
		return "add this user to the group that `ls -l " + path + "` shows, usually render, and log in again"
	}
	group, name := "group "+strconv.Itoa(gid), groupName(src.Host(), gid)
	if name != "" {
		group += " (" + name + ")"
	}
	const groupReadWrite = 0o060
	switch mode := info.Mode().Perm(); {
	case mode&groupReadWrite != groupReadWrite:
		return fmt.Sprintf("its mode %04o shuts out even its own %s; give it mode 0660 and a group that this user is in", mode, group)
	case inGroup(gid):
		return "it belongs to " + group + ", which this process is in, so look for an SELinux or AppArmor denial"
	case name == "":
		return fmt.Sprintf("it belongs to %s, which has no name here and which this process is not in; start the container with --group-add %d", group, gid)
	}
	return fmt.Sprintf("it belongs to %s, which this process is not in; run `sudo usermod -aG %s $USER` and log in again, or start the container with --group-add %d", group, name, gid)
}

func inGroup(gid int) bool {
	groups, _ := os.Getgroups() // without them the effective group decides
	return gid == os.Getegid() || slices.Contains(groups, gid)
}

// groupName reads /etc/group itself, as os/user would bring in cgo.
func groupName(host fs.FS, gid int) string {
	data, _ := fs.ReadFile(host, "etc/group") // no file, no name
	for line := range strings.Lines(string(data)) {
		if f := strings.Split(line, ":"); len(f) > 2 && f[2] == strconv.Itoa(gid) {
			return f[0]
		}
	}
	return ""
}
