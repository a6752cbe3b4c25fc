package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/gokfd/gokfd/hiprtc"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli/deviceflag"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

const workgroup = 256

// A job is one vector add. It runs the same code on every driver.
type job struct {
	n       int
	device  *deviceflag.Flag
	compile bool
	out     io.Writer
}

func (j *job) run(driver ioctl.Driver) (err error) {
	rt, err := hsa.Open(hsa.WithDriver(driver))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close()) }()
	dev, err := j.device.Device(rt)
	if err != nil {
		return err
	}
	kind := "hardware"
	if rt.Simulated() {
		kind = "simulated"
	}
	fmt.Fprintf(j.out, "%v: %s, %s\n", dev, dev.ProductName(), kind)

	code := vecadd.Code(dev.Target().Processor)
	if j.compile || code == nil {
		result, err := hiprtc.Compile(hiprtc.Program{Source: vecadd.Source, Name: "vecadd.hip", Target: dev.Target().String()})
		if err != nil {
			return err
		}
		fmt.Fprintf(j.out, "compiled for %v with hipRTC\n", dev.Target())
		code = result.Code
	}
	return addAndCheck(dev, code, j.n)
}

func addAndCheck(dev *hsa.Device, code []byte, n int) error {
	mod, err := dev.Load(code)
	if err != nil {
		return err
	}
	add, err := mod.Kernel(vecadd.Kernel)
	if err != nil {
		return err
	}
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	var buffers [3]*hsa.Buffer[float32]
	for i := range buffers {
		if buffers[i], err = hsa.Alloc[float32](dev, n); err != nil {
			return err
		}
	}
	// No sum equals an operand, their difference, or the NaN that out starts as.
	a, b, out := make([]float32, n), make([]float32, n), make([]float32, n)
	for i := range n {
		a[i], b[i], out[i] = float32(i%100003)+0.5, float32(i%1009+1)/3, float32(math.NaN())
	}
	for i, data := range [][]float32{out, a, b} {
		if err := buffers[i].Upload(s, data); err != nil {
			return err
		}
	}
	if err := s.Launch(add, hsa.Cover(n, workgroup), buffers[0], buffers[1], buffers[2], int32(n)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), deadline(n))
	defer cancel()
	if err := buffers[0].Download(ctx, s, out); err != nil {
		return err
	}
	return check(out, a, b)
}

func check(out, a, b []float32) error {
	wrong, first := 0, 0
	for i := len(out) - 1; i >= 0; i-- {
		if out[i] != a[i]+b[i] {
			wrong, first = wrong+1, i
		}
	}
	if wrong > 0 {
		return fmt.Errorf("%d of %d elements are wrong; the first is out[%d] = %g, not %g + %g = %g",
			wrong, len(out), first, out[first], a[first], b[first], a[first]+b[first])
	}
	return nil
}

// deadline leaves time for a slow simulator.
func deadline(n int) time.Duration { return 20*time.Second + time.Duration(n)*time.Microsecond }
