//go:build !linux

package cli

// InForeground reports whether our process group is known to be its terminal's
// foreground, which only Linux is asked.
func InForeground() bool { return false }
