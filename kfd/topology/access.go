package topology

import (
	"cmp"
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
	diag.Message = fmt.Sprintf("open %s: %v (%s)", nodePath(src, path), err, advice)
	return diag
}

// CheckAccess returns nil if the process may open /dev/kfd and the GPU's render
// node, and otherwise an error from [ExplainOpen]. It opens neither file. If src has
// no Host, there is nothing to check, and it returns nil.
func CheckAccess(src Source, gpu *Node) error {
	host := src.Host()
	if host == nil {
		return nil
	}
	for _, path := range []string{ioctl.KFDPath, gpu.RenderNode()} {
		info, err := fs.Stat(host, path[1:])
		if err == nil {
			err = mayOpen(nodePath(src, path), info)
		}
		if err != nil {
			return ExplainOpen(src, path, err)
		}
	}
	return nil
}

// nodePath returns where the machine keeps the node that Linux has at path.
func nodePath(src Source, path string) string {
	if host, ok := src.Host().(interface{ NodePath(string) string }); ok {
		return host.NodePath(path)
	}
	return path
}

const groupReadWrite = 0o060

// permissionAdvice goes by the file's own group. Its name differs between
// systems, and in a container it may have none, or another number.
func permissionAdvice(src Source, path string) string {
	var info fs.FileInfo
	if host := src.Host(); host != nil {
		info, _ = fs.Stat(host, strings.TrimPrefix(path, "/")) // the advice is then general
	}
	_, gid, ok := ownersOf(info)
	switch {
	case isFreeBSD(src):
		return freeBSDPermissionAdvice(src.Host(), nodePath(src, path), info)
	case !ok:
		return "add this user to the group that `ls -l " + path + "` shows, usually render, and log in again"
	}
	group, name := "group "+strconv.Itoa(gid), nameOf(src.Host(), "etc/group", gid)
	if name != "" {
		group += " (" + name + ")"
	}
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

// freeBSDPermissionAdvice sends a user to group video only if that would help.
func freeBSDPermissionAdvice(host fs.FS, path string, info fs.FileInfo) string {
	const joinVideo = "run as root, or join group video with `pw groupmod video -m $USER` and log in again"
	uid, gid, ok := ownersOf(info)
	if !ok {
		return joinVideo + "; if the device belongs to another group, give it to video in /etc/devfs.rules"
	}
	user := cmp.Or(nameOf(host, "etc/passwd", uid), strconv.Itoa(uid))
	group := cmp.Or(nameOf(host, "etc/group", gid), strconv.Itoa(gid))
	mode := info.Mode().Perm()
	admitsGroup := mode&groupReadWrite == groupReadWrite
	advice := "run as root, or open it to group video with `add path " + strings.TrimPrefix(path, "/dev/") + " mode 0660 group video` in /etc/devfs.rules"
	if admitsGroup && inGroup(gid) {
		advice = "this process is in that group, so look for a jail or a MAC policy"
	} else if admitsGroup && group == "video" {
		advice = joinVideo
	}
	return fmt.Sprintf("it belongs to %s:%s, with mode %04o; %s", user, group, mode, advice)
}

func inGroup(gid int) bool {
	groups, _ := os.Getgroups() // without them the effective group decides
	return gid == os.Getegid() || slices.Contains(groups, gid)
}

// nameOf reads etc/group or etc/passwd itself, as os/user would bring in cgo.
func nameOf(host fs.FS, file string, id int) string {
	data, _ := fs.ReadFile(host, file) // no file, no name
	for line := range strings.Lines(string(data)) {
		if f := strings.Split(line, ":"); len(f) > 2 && f[2] == strconv.Itoa(id) {
			return f[0]
		}
	}
	return ""
}
