//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/supervisor"
)

// hip is the runtime behind testdata/rocm/interpreter.c.
type hip struct {
	t      *testing.T
	in     io.WriteCloser
	out    *bufio.Reader
	finish func() error
}

// hipSettings make HIP take gokfd's way where it has two, so that there is
// something to compare.
var hipSettings = []string{
	"HSA_USERPTR_FOR_PAGED_MEM=0",         // host memory is GTT
	"HSA_SCRATCH_SINGLE_LIMIT=1073741824", // a queue keeps even a large scratch pool
}

func startHIP(t *testing.T, cfg machine.Config, interpreter string) (runtime, simhook.Control) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	cmd := exec.CommandContext(ctx, interpreter)
	cmd.Env, cmd.Stderr = append(rocmtest.Env(t), hipSettings...), t.Output()
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	s, err := supervisor.Start(cfg, cmd)
	must(t, err)
	h := &hip{t: t, in: in, out: bufio.NewReader(out), finish: sync.OnceValue(s.Wait)}
	t.Cleanup(func() {
		cancel()
		_ = h.finish() // if close has not reported on it, the test has failed already
	})
	return h, s.Control()
}

func (h *hip) command(words ...any) []byte {
	h.t.Helper()
	_, err := fmt.Fprintln(h.in, words...)
	must(h.t, err)
	line, err := h.out.ReadString('\n')
	if err != nil {
		h.t.Fatalf("HIP ended at %.80s: %v", fmt.Sprintln(words...), h.finish())
	}
	answer, err := hex.DecodeString(strings.TrimSpace(line))
	must(h.t, err)
	return answer
}

func (h *hip) open(device int, code []byte, kernels []string) {
	path := filepath.Join(h.t.TempDir(), "code.hsaco")
	must(h.t, os.WriteFile(path, code, 0o600))
	h.command("open", device, path)
	for _, k := range kernels {
		h.command("find", device, k)
	}
}

func (h *hip) alloc(device, size int, pinned bool) uint64 {
	flag := 0
	if pinned {
		flag = 1
	}
	return binary.BigEndian.Uint64(h.command("alloc", device, size, flag))
}

func (h *hip) launch(device int, l launch) {
	words := []any{"launch", device, l.kernel, l.grid[0], l.grid[1], l.grid[2], l.block[0], l.block[1], l.block[2], l.lds}
	for _, arg := range l.args {
		if b, ok := arg.(buffer); ok {
			words = append(words, fmt.Sprint("@", b))
		} else {
			words = append(words, fmt.Sprintf("%x", arg))
		}
	}
	h.command(words...)
}

func (h *hip) upload(device, to int, data []byte) {
	h.command("upload", device, to, hex.EncodeToString(data))
}

func (h *hip) peer(device, other int)           { h.command("peer", device, other) }
func (h *hip) download(device, from int) []byte { return h.command("download", device, from) }
func (h *hip) copy(device, to, from int)        { h.command("copy", device, to, from) }
func (h *hip) fill(device, to int, value byte)  { h.command("fill", device, to, value) }
func (h *hip) sync(device int)                  { h.command("sync", device) }

func (h *hip) close() {
	must(h.t, h.in.Close())
	must(h.t, h.finish())
}
