//go:build !linux && !freebsd

package cli

// InForeground reports whether our process group is known to be its terminal's
// foreground, which only Linux and FreeBSD are asked.
func InForeground() bool { return false }
