//go:build !unix

package topology

import "io/fs"

func ownersOf(fs.FileInfo) (uid, gid int, ok bool) { return 0, 0, false }

func mayOpen(string, fs.FileInfo) error { return nil }
