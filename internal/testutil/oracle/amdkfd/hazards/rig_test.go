//go:build oracle && linux

package hazards

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// patience bounds what must happen, on an emulated processor of a busy host.
const patience = 2 * time.Minute

// The minor versions of KFD.
const (
	linux61  = 11
	linux612 = 17
)

// A rig is a device with a stream and the test kernels.
type rig struct {
	*testing.T
	ctx    context.Context
	rt     *hsa.Runtime
	dev    *hsa.Device
	module *hsa.Module
	stream *hsa.Stream
}

// onlyInGuest keeps these tests from suspending or resetting a real machine.
func onlyInGuest(t *testing.T) {
	names, _ := filepath.Glob("/sys/class/virtio-ports/*/name") // the pattern is well formed
	isOurs := func(name string) bool {
		text, _ := os.ReadFile(name) // a port may have no name
		return string(text) == "kfdvm\n"
	}
	if !slices.ContainsFunc(names, isOurs) {
		t.Skip("this is no guest of kfdvm")
	}
}

func newRig(t *testing.T, options ...hsa.Option) *rig {
	onlyInGuest(t)
	return rigOn(t, gputest.Open(t, options...), 0)
}

func rigOn(t *testing.T, rt *hsa.Runtime, device int) *rig {
	t.Helper()
	if device >= len(rt.GPUs()) {
		t.Skipf("this machine has no GPU %d", device)
	}
	r := &rig{T: t, ctx: withPatience(t), rt: rt}
	var err error
	r.dev, err = rt.Device(device)
	r.ok(err)
	r.module, err = r.dev.Load(testenv.Testdata(t, "runtime/kernels.bundle"))
	r.ok(err)
	r.stream = r.newStream()
	return r
}

func withPatience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (r *rig) ok(err error) {
	r.Helper()
	simtest.Must(r, err)
}

func (r *rig) minor() int {
	_, minor := r.dev.KFD().Process().Version()
	return minor
}

func (r *rig) isGFX11() bool { return r.dev.Info().Target.Major == 11 }

func (r *rig) newStream(options ...hsa.StreamOption) *hsa.Stream {
	r.Helper()
	s, err := r.dev.NewStream(options...)
	r.ok(err)
	return s
}

func (r *rig) launch(s *hsa.Stream, name string, grid hsa.Grid, args ...any) error {
	k, err := r.module.Kernel(name)
	if err != nil {
		return err
	}
	return s.Launch(k, grid, args...)
}

var oneItem = hsa.Cover(1, 1)

// ramp returns 0, 1, 2 and so on, times mul and plus add.
func ramp(n int, mul, add uint32) []uint32 {
	data := make([]uint32, n)
	for i := range data {
		data[i] = uint32(i)*mul + add
	}
	return data
}

// holding returns a buffer in VRAM that holds a ramp.
func (r *rig) holding(n int) *hsa.Buffer[uint32] {
	r.Helper()
	b, err := hsa.Alloc[uint32](r.dev, n)
	r.ok(err)
	r.ok(b.Upload(r.stream, ramp(n, 1, 0)))
	r.ok(r.stream.Sync(r.ctx))
	return b
}

// use runs a kernel on the start of a buffer that holds a ramp, and checks all of it.
func (r *rig) use(b *hsa.Buffer[uint32]) error {
	const changed = 1024
	got := make([]uint32, b.Len())
	if err := r.launch(r.stream, "step", hsa.Cover(changed, 64), b, uint32(3), uint32(1), int32(changed)); err != nil {
		return err
	}
	if err := b.Download(r.ctx, r.stream, got); err != nil {
		return err
	}
	want := ramp(b.Len(), 1, 0)
	copy(want, ramp(changed, 3, 1))
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("word %d of %d is %d, not %d", i, len(want), got[i], want[i])
		}
	}
	return nil
}

// works demands an upload, a kernel and a download.
func (r *rig) works() {
	r.Helper()
	b := r.holding(4096)
	r.ok(r.use(b))
	r.ok(b.Free())
}

// block returns when the rig's stream is about to run a kernel that lasts until open.
func (r *rig) block() (open func()) {
	r.Helper()
	flags, err := hsa.AllocHost[uint32](r.dev, 2)
	r.ok(err)
	words := flags.Data()
	clear(words)
	r.ok(r.launch(r.stream, "store", oneItem, flags, 1))
	r.ok(r.launch(r.stream, "gate", oneItem, flags))
	r.await("the first kernel", func() bool { return atomic.LoadUint32(&words[1]) != 0 })
	return func() { atomic.StoreUint32(&words[0], 1) }
}

func (r *rig) await(what string, happened func() bool) {
	r.Helper()
	for !happened() {
		if r.ctx.Err() != nil {
			r.Fatalf("waited in vain for %s", what)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// soon bounds a wait that is expected to fail.
func (r *rig) soon() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) wantFault(err error, kind hsa.FaultKind) {
	r.Helper()
	fault, ok := errors.AsType[*hsa.Fault](err)
	if !ok || fault.Kind != kind {
		r.Fatalf("got %v, want a %v", err, kind)
	}
	r.Log(err)
}

// closeFailed closes a runtime that may report its fault once more.
func (r *rig) closeFailed() {
	r.Helper()
	if err := r.rt.Close(); !errors.As(err, new(*hsa.Fault)) {
		r.ok(err)
	}
}

// debugFile returns one of amdgpu's controls for a GPU. Reading it acts.
func (r *rig) debugFile(device int, name string) string {
	r.Helper()
	gpus := r.rt.GPUs()
	if device >= len(gpus) {
		r.Skipf("this machine has no GPU %d", device)
	}
	for _, minor := range []int{gpus[device].RenderMinor, device} { // older kernels have it under the card
		path := fmt.Sprintf("/sys/kernel/debug/dri/%d/%s", minor, name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	r.Fatalf("debugfs has no %s", name)
	return ""
}

func (r *rig) read(path string) string {
	r.Helper()
	text, err := os.ReadFile(path)
	r.ok(err)
	return string(text)
}

// roleVariable names what TestChild does in a child process.
const roleVariable = "HAZARDS_ROLE"

// roles are the children's parts.
var roles = map[string]func(*rig){
	"work": (*rig).works,
	"hog":  hog,
}

// TestChild is the other process of some tests.
func TestChild(t *testing.T) {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		t.Skip("only other tests run this")
	}
	rt, err := hsa.Open()
	simtest.Must(t, err)
	role(rigOn(t, rt, 0))
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1)) // until the parent closes it
	simtest.Must(t, rt.Close())
}

// A child is another process with the first GPU open.
type child struct {
	*exec.Cmd
	release func() error
}

// startChild returns when the child has played its role.
func startChild(t *testing.T, role string, adjust ...func(*exec.Cmd)) child {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestChild$")
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	for _, f := range adjust {
		f(cmd)
	}
	input, err := cmd.StdinPipe()
	simtest.Must(t, err)
	output, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	cmd.Stderr = cmd.Stdout
	simtest.Must(t, cmd.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if lines.Text() == "ready" {
			return child{cmd, input.Close}
		}
		t.Log("child:", lines.Text())
	}
	t.Fatalf("the child did not get to %s: %v", role, cmd.Wait())
	return child{}
}

func worksInNewProcess(t *testing.T, adjust ...func(*exec.Cmd)) {
	t.Helper()
	c := startChild(t, "work", adjust...)
	simtest.Must(t, errors.Join(c.release(), c.Wait()))
}
