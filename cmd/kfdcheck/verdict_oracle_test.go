//go:build oracle && linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdcheck/internal/check"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
)

// sampleFaults give every kind of verdict, and none has to sit out a time limit.
var sampleFaults = []string{"one-thread", "no-runtime-enable", "no-sdma", "lost-copies", "no-userptr", "no-mmio", "no-scratch-base"}

// unseenFaults need a simulator that hears of munmap and fork, which kfdsim does not.
var unseenFaults = []string{"missed-munmap", "missed-fork"}

// TestOracleVerdicts holds what kfdcheck says of each runtime, on each broken
// driver, to what that runtime does there under kfdsim.
func TestOracleVerdicts(t *testing.T) {
	const profile = "gfx1100"
	kfdsim := rocmtest.New(t)
	code := rocmtest.Compile(t, profile, "testdata/rocm/demanding.hip")
	programs := map[string]string{
		"gokfd": os.Args[0],
		"ROCr":  rocmtest.Build(t, "testdata/rocm/vecadd_rocr.c", "testdata/rocm/second_thread.c", "-Dmain=work", "-DLDS_BYTES=1024", "-DSCRATCH_BYTES=256"),
		"HIP":   rocmtest.Build(t, "testdata/rocm/vecadd_hip.c", "testdata/rocm/second_thread.c", "-Dmain=work", "-DON_HIP"),
	}
	works := func(t *testing.T, runtime, fault, features string, limit time.Duration) (bool, []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		cmd := exec.CommandContext(ctx, string(kfdsim), "-gpu", profile, "-fault", fault, "--", programs[runtime], code)
		cmd.Env, cmd.WaitDelay = append(rocmtest.Env(t), asVecaddEnv+"=1", "GOKFD_FEATURES="+features), time.Second
		out, err := cmd.CombinedOutput()
		return err == nil && bytes.Contains(out, []byte("ok (")), fmt.Appendf(out, "\n%v", err)
	}
	// A program that is said to be blocked may hang. It gets many times what it needs.
	patience := map[string]time.Duration{}
	for runtime := range programs {
		start := time.Now()
		if ok, out := works(t, runtime, "", "all", 5*time.Minute); !ok {
			t.Fatalf("%s fails on a sound driver:\n%s", runtime, out)
		}
		patience[runtime] = 2*time.Second + 5*time.Since(start)
	}

	faults := sampleFaults
	if suite.Whole(t) {
		faults = check.Faults()
	}
	for _, fault := range faults {
		t.Run(fault, func(t *testing.T) {
			if slices.Contains(unseenFaults, fault) {
				t.Skip("kfdsim cannot have this fault")
			}
			t.Parallel()
			r := results(t, cli.Failure, faultArgs(profile, fault)...)
			for _, v := range r.Verdicts {
				limit, features := 5*time.Minute, r.Earned
				if v.Outcome != check.WillRun {
					limit, features = patience[v.Runtime], r.Features
				}
				ok, out := works(t, v.Runtime, fault, features, limit)
				if v.Outcome == check.Unknown || ok != (v.Outcome == check.WillRun) {
					t.Errorf("kfdcheck says %+v, and the program worked: %v\n%.600s", v, ok, out)
				}
			}
		})
	}
}

// asVecaddEnv makes the test binary gokfd's twin of testdata/rocm/vecadd_hip.c.
const asVecaddEnv = "KFDCHECK_TEST_AS_VECADD"

// init runs on one thread, so the runtime's own goroutines are sure to have others.
func init() {
	if os.Getenv(asVecaddEnv) == "" {
		return
	}
	runtime.LockOSThread()
	if err := vecadd(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("ok (every element)")
	os.Exit(0)
}

func vecadd(path string) error {
	const n = 10007
	code, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	rt, err := hsa.Open()
	if err != nil {
		return err
	}
	dev, err := rt.Device(0)
	if err != nil {
		return err
	}
	mod, loadErr := dev.Load(code)
	add, kernelErr := mod.Kernel("vec_add")
	s, streamErr := dev.NewStream()
	in, inErr := hsa.Alloc[float32](dev, n)
	out, outErr := hsa.Alloc[float32](dev, n)
	if err := errors.Join(loadErr, kernelErr, streamErr, inErr, outErr); err != nil {
		return err
	}
	host := make([]float32, n)
	for i := range host {
		host[i] = float32(i)
	}
	err = errors.Join(in.Upload(s, host), s.Launch(add, hsa.Cover(n, 256), out, in, in, int32(n)), out.Download(context.Background(), s, host), rt.Close())
	for i, got := range host {
		if err == nil && got != float32(2*i) {
			err = fmt.Errorf("element %d is %v", i, got)
		}
	}
	return err
}
