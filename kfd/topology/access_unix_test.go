//go:build unix

package topology

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestPermissionAdviceGoesByTheDevicesGroup(t *testing.T) {
	const other = 61234
	for _, c := range []struct {
		gid   int
		mode  fs.FileMode
		group string
		words []string
	}{
		{other, 0o660, fmt.Sprintf("video:x:44:\nrender:x:%d:\n", other), []string{"group 61234 (render)", "is not in", "usermod -aG render"}},
		{other, 0o660, "render:x:109:\n", []string{"group 61234, which has no name", "--group-add 61234"}},
		{os.Getegid(), 0o660, "", []string{"which this process is in", "SELinux"}},
		{other, 0o600, "", []string{"mode 0600", "61234"}},
	} {
		host := fstest.MapFS{
			"dev/dri/renderD128": {Mode: c.mode, Sys: &syscall.Stat_t{Gid: uint32(c.gid)}},
			"etc/group":          {Data: []byte(c.group)},
		}
		wantDiagnosis(t, ExplainOpen(&Snapshot{host: host}, "/dev/dri/renderD128", syscall.EACCES), CausePermission, false, c.words...)
	}
}
