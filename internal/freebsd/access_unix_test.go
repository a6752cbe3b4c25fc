//go:build unix

package freebsd_test

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/gokfd/gokfd/kfd/topology"
)

func TestARefusalNamesTheNodeAndItsOwners(t *testing.T) {
	const wheel, video = 61230, 61244
	for _, c := range []struct {
		opened, node string
		gid          uint32
		mode         fs.FileMode
		want, not    string
	}{
		{"/dev/kfd", "dev/kfd", wheel, 0o700, "open /dev/kfd: permission denied (it belongs to root:wheel, with mode 0700; run as root, or", "groupmod"},
		{"/dev/kfd", "dev/kfd", video, 0o600, "`add path kfd mode 0660 group video`", "groupmod"},
		{"/dev/kfd", "dev/kfd", wheel, 0o660, "root:wheel, with mode 0660; run as root, or", "groupmod wheel"},
		{"/dev/kfd", "dev/kfd/0", video, 0o660, "open /dev/kfd/0: permission denied (it belongs to root:video, with mode 0660; run as root, or join", "devfs"},
		{"/dev/dri/renderD128", "dev/drm/128", video, 0o660, "open /dev/drm/128: ", "devfs"},
	} {
		m := machineOn(&script{root: fstest.MapFS{
			c.node:       {Mode: fs.ModeDevice | c.mode, Sys: &syscall.Stat_t{Gid: c.gid}},
			"etc/group":  {Data: []byte("wheel:*:61230:root\nvideo:*:61244:\n")},
			"etc/passwd": {Data: []byte("root:*:0:0::/root:/bin/sh\ntoor:*:0:0::/root:\n")},
		}})
		got := topology.ExplainOpen(m, c.opened, syscall.EACCES).Error()
		if !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
			t.Errorf("got %q, want %q in it and not %q", got, c.want, c.not)
		}
	}
}
