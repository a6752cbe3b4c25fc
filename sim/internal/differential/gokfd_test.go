//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/sim/internal/machine"
)

// gokfd is the runtime of package hsa.
type gokfd struct {
	t       *testing.T
	ctx     context.Context
	rt      *hsa.Runtime
	streams []*hsa.Stream
	modules []*hsa.Module
	buffers []*hsa.Buffer[byte]
}

func startGokfd(t *testing.T, cfg machine.Config) (runtime, simhook.Control) {
	m, err := machine.New(cfg)
	must(t, err)
	t.Cleanup(m.Close)
	driver, err := m.NewLocal(machine.Policy)
	must(t, err)
	rt, err := hsa.Open(hsa.WithDriver(driver), hsa.WithOutput(t.Output(), t.Output()))
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	g := &gokfd{t: t, ctx: ctx, rt: rt}
	t.Cleanup(g.close)
	return g, m
}

// value returns a function that returns a call's result, or ends the test.
func value[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return v
	}
}

func (g *gokfd) device(i int) *hsa.Device { return value(g.rt.Device(i))(g.t) }

func (g *gokfd) open(device int, code []byte, _ []string) {
	g.streams = append(g.streams, value(g.device(device).NewStream())(g.t))
	g.modules = append(g.modules, value(g.device(device).Load(code))(g.t))
}

// peer shares every buffer of the other device, as HIP does.
func (g *gokfd) peer(device, _ int) {
	for _, b := range g.buffers {
		must(g.t, b.Share(g.device(device)))
	}
}

func (g *gokfd) alloc(device, size int, pinned bool) uint64 {
	alloc := hsa.Alloc[byte]
	if pinned {
		alloc = hsa.AllocHostCacheable[byte]
	}
	b := value(alloc(g.device(device), size))(g.t)
	g.buffers = append(g.buffers, b)
	return uint64(b.Addr())
}

func (g *gokfd) upload(device, to int, data []byte) {
	must(g.t, g.buffers[to].Upload(g.streams[device], data))
}

func (g *gokfd) download(device, from int) []byte {
	data := make([]byte, g.buffers[from].Len())
	must(g.t, g.buffers[from].Download(g.ctx, g.streams[device], data))
	return data
}

func (g *gokfd) copy(device, to, from int) {
	must(g.t, g.buffers[to].CopyFrom(g.streams[device], g.buffers[from]))
}

func (g *gokfd) fill(device, to int, value byte) {
	must(g.t, g.buffers[to].Fill(g.streams[device], value))
}

func (g *gokfd) launch(device int, l launch) {
	var args []any
	for _, arg := range l.args {
		switch arg := arg.(type) {
		case buffer:
			args = append(args, g.buffers[arg])
		case []byte:
			array := reflect.ArrayOf(len(arg), reflect.TypeFor[byte]())
			args = append(args, reflect.ValueOf(arg).Convert(array).Interface())
		}
	}
	k := value(g.modules[device].Kernel(l.kernel))(g.t)
	must(g.t, g.streams[device].Launch(k, hsa.Groups(l.grid, l.block).WithLDS(l.lds), args...))
}

func (g *gokfd) sync(device int) { must(g.t, g.streams[device].Sync(g.ctx)) }
func (g *gokfd) close()          { must(g.t, g.rt.Close()) }
