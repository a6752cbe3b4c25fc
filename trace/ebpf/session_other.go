//go:build !linux || !(amd64 || arm64)

package ebpf

import (
	"errors"
	"fmt"
	"os/exec"

	"github.com/gokfd/gokfd/trace"
)

var errUnsupported = fmt.Errorf("%w: tracing with eBPF needs Linux on amd64 or arm64; "+
	"a gokfd program traces itself on any system with GOKFD_TRACE=FILE", errors.ErrUnsupported)

type session struct{}

func (Config) start(*exec.Cmd) (*Tracer, error) { return nil, errUnsupported }
func (Config) attach(int) (*Tracer, error)      { return nil, errUnsupported }
func (*session) next() (*trace.Record, error)   { return nil, errUnsupported }
func (*session) stop()                          {}
func (*session) close() error                   { return nil }
