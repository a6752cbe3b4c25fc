//go:build !unix

package topology

import "io/fs"

func groupOf(fs.FileInfo) (gid int, ok bool) { return 0, false }

func mayOpen(string, fs.FileInfo) error { return nil }
