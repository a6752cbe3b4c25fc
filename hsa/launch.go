package hsa

import (
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/work"
)

// Launch queues a kernel, and returns without waiting for it.
//
// For a pointer parameter, pass a [*Buffer], an [Address] or nil. For an OpenCL
// __local pointer, pass a [Local]. For anything else, pass a value of the same size
// and layout: int32 for int, float32 for float, a struct for a struct, or the
// value's bytes as a []byte.
//
// Launch checks the number, sizes and kinds of the arguments. It cannot tell an int
// from a float, because a kernel's metadata does not. The methods that the kfdgen
// command writes catch that mistake. So does Launch on a simulator that sanitizes,
// where it reads the types from a C++ kernel's name or from OpenCL's metadata.
//
// In a steady state Launch allocates nothing and makes no system call.
func (s *Stream) Launch(k *Kernel, g Grid, args ...any) error {
	values := kernarg.List(args)
	return s.launch(k, &g, &values)
}

// LaunchPacked is [Stream.Launch] with all the arguments in one block, as with
// HIP_LAUNCH_PARAM_BUFFER_POINTER. Each lies at the offset that [Kernel.Info]
// gives, which is where a C struct of them would have it, and padding may follow
// the last. A pointer is an [Address]. Only the block's size is checked.
func (s *Stream) LaunchPacked(k *Kernel, g Grid, block []byte) error {
	values := kernarg.Packed(block)
	return s.launch(k, &g, &values)
}

func (s *Stream) launch(k *Kernel, g *Grid, args *kernarg.Values) error {
	usual := s != nil && k != nil && k.dev == s.dev && g.rare == nil
	if usual && k.limits.surelyAllow(&g.shape) {
		launched := s.work.TryLaunch(&k.work, &g.shape, args)
		if launched {
			return nil
		}
	}
	return s.checkAndLaunch(k, g, args)
}

// checkAndLaunch is the long way. A launch that its checks refuse has no effect.
func (s *Stream) checkAndLaunch(k *Kernel, g *Grid, args *kernarg.Values) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if err := s.dev.checkLaunch(k, *g, args); err != nil {
		return err
	}
	return k.launchError(s.work.Launch(work.InPassing, &k.work, g.asRange(), args))
}

var errNilKernel = invalid("the kernel is nil or was not made by Module.Kernel")

func (d *Device) checkLaunch(k *Kernel, g Grid, args *kernarg.Values) error {
	switch {
	case k.isNil():
		return errNilKernel
	case k.dev != d:
		return invalid("launch %v: its module is loaded on %v, not on this %v; load the code on each device of each runtime", k, k.dev, d)
	case k.refusal != nil:
		return k.refusal
	case args.IsList() && args.Len() != len(k.work.Args.Params):
		return k.countError(args.Len())
	}
	if err := k.checkGrid(g); err != nil {
		return err
	}
	if args.IsPacked() {
		return k.checkPacked(args.Len())
	}
	for i := range k.work.Args.Params {
		var err error
		if args.IsList() {
			err = k.checkArg(i, args.At(i))
		} else {
			err = k.checkField(i, args)
		}
		if err != nil {
			return k.argError(i, err)
		}
	}
	return nil
}

// launchError names the kernel, unless the error is nil or not about it.
func (k *Kernel) launchError(err error) error {
	if err == nil {
		return nil
	}
	if freed, ok := errors.AsType[*work.FreedError](err); ok {
		return k.argError(freed.Arg, work.ErrBufferFreed)
	}
	if is[*work.LDSError](err) {
		return invalid("launch %v: %v", k, err)
	}
	isClosed := errors.Is(err, work.ErrStreamClosed) || errors.Is(err, work.ErrSequenceFreed) || errors.Is(err, work.ErrRuntimeClosed)
	if isClosed || is[*Fault](err) {
		return err
	}
	return fmt.Errorf("launch %v: %w", k, err)
}
