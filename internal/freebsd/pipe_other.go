//go:build !unix

package freebsd

import "os"

func hasNoReader(*os.File) bool { return false }
