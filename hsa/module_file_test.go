//go:build linux || freebsd

package hsa_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"
	"weak"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

func (r *moduleRig) writeFile(data []byte) (path string) {
	path = filepath.Join(r.TempDir(), "code")
	r.ok(os.WriteFile(path, data, 0o600))
	return path
}

func TestLoadFile(t *testing.T) {
	r := newModuleRig(t, gputest.Simulate(t, "gfx1100"))
	entries, err := loader.Entries(testenv.Testdata(t, "module/units.bundle"))
	r.ok(err)
	plain := entries[slices.IndexFunc(entries, func(e loader.Entry) bool { return e.Target == r.dev.Target() })].Data
	path := r.writeFile(plain)
	r.module, err = r.dev.LoadFile(path)
	r.ok(err)
	r.ok(os.Truncate(path, 0))
	r.equal([]int32{41}, rigRun[int32](r, "own_table", oneItem, 1))

	_, err = r.dev.LoadFile(path)
	r.fails(err, loader.ErrFormat, path, "empty")
	_, err = r.dev.LoadFile(path + "2")
	r.fails(err, fs.ErrNotExist, path)
	_, err = (*hsa.Device)(nil).LoadFile(path)
	r.fails(err, hsa.ErrInvalid)
}

// cutter empties a file at the next call of the driver.
type cutter struct {
	ioctl.Driver
	path atomic.Pointer[string]
}

func (c *cutter) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if path := c.path.Swap(nil); path != nil {
		_ = os.Truncate(*path, 0) // or else the load succeeds, and the test fails
	}
	return c.Driver.Ioctl(fd, req, arg)
}

// The driver is first called after the file has been parsed, and before it is copied.
func TestLoadFileThatIsCutShort(t *testing.T) {
	t.Run("written by the CPU", func(t *testing.T) { checkLoadFileThatIsCutShort(t, "gfx1100") })
	t.Run("copied", func(t *testing.T) { checkLoadFileThatIsCutShort(t, "gfx1100-smallbar") })
}

func checkLoadFileThatIsCutShort(t *testing.T, profile string) {
	driver := &cutter{Driver: simtest.New(t, sim.Config{}, profile).Driver}
	rt, err := hsa.Open(hsa.WithDriver(driver))
	if err != nil {
		t.Fatal(err)
	}
	r := newModuleRig(t, rt)
	defer func() { r.ok(rt.Close()) }()
	path := r.writeFile(vecadd.Code("gfx1100"))
	driver.path.Store(&path)
	if _, err := r.dev.LoadFile(path); err == nil || !strings.Contains(err.Error(), "shrank") {
		t.Errorf("got %v", err)
	}
	r.loadAndAdd(vecadd.Bundle)
}

func TestLoadLetsGoOfTheCode(t *testing.T) {
	r := newModuleRig(t, gputest.Simulate(t, "gfx1100"))
	code := slices.Clone(vecadd.Code("gfx1100"))
	held := weak.Make(&code[0])
	r.loadAndAdd(code)
	runtime.GC()
	r.equal(true, held.Value() == nil)
	r.kernel(vecadd.Kernel)
}
