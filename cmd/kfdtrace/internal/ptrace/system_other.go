//go:build !(linux || freebsd) || !(amd64 || arm64)

package ptrace

import (
	"errors"
	"fmt"
)

const restriction = "the system"

func newKernel() (kernel, error) {
	return nil, fmt.Errorf("%w: tracing another process needs Linux or FreeBSD on amd64 or arm64; "+
		"a gokfd program traces itself on any system with GOKFD_TRACE=FILE", errors.ErrUnsupported)
}
