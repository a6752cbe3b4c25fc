package simpci_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/simpci"
)

var mi210 = simpci.Config{Profiles: []string{"gfx90a"}}

const vramSizeRegister = 0xde3

func TestTwoGPUsThatSleep(t *testing.T) {
	s, path := serve(t, simpci.Config{Profiles: []string{"gfx1100-smallbar", "gfx1103"}, VRAM: 1 << 30, RuntimePM: true})
	for socket, want := range map[string]struct {
		ids uint32
		bar uint64
	}{path: {0x744c1002, 256 << 20}, path + ".1": {0x15bf1002, 1 << 30}} {
		c := dial(t, socket)
		if body := c.must(version, pack(0)).body; !bytes.HasSuffix(body, []byte("}\x00")) {
			t.Errorf("the capabilities are %q", body)
		}
		bar := c.must(regionInfo, pack(32, 0, 0, [5]uint32{}))
		if ids, size, mib := c.read(config, 0), le.Uint64(bar.body[16:]), c.read(registers, vramSizeRegister); ids != want.ids || size != want.bar || mib != 1024 {
			t.Errorf("%s has the ids %#x, a BAR of %#x and %d MiB; want %#x and 1024", socket, ids, size, mib, want)
		}
		start := make([]byte, 2)
		if _, err := unix.Pread(bar.file, start, 0); err != nil || string(start) != "\x55\xaa" {
			t.Errorf("VRAM starts with %x (%v), not with a video BIOS", start, err)
		}
		if err := unix.Ftruncate(bar.file, 0); err == nil {
			t.Error("the client could take VRAM away")
		}
		if !slices.ContainsFunc(s.QEMUArgs(), func(arg string) bool { return strings.Contains(arg, `"`+socket+`"`) }) {
			t.Errorf("%q does not name %s", s.QEMUArgs(), socket)
		}
	}
	if files := s.Firmware(); files["amdgpu/gc_11_0_0_mec.bin"] == nil || files["amdgpu/sdma_6_0_1.bin"] == nil {
		t.Error("the firmware is not that of both GPUs")
	}
	table, err := os.ReadFile(path + ".ssdt")
	check(t, err)
	var sum byte
	for _, b := range table {
		sum += b
	}
	if sum != 0 || int(le.Uint32(table[4:])) != len(table) || !bytes.Contains(table, []byte("S88_")) {
		t.Errorf("the ACPI table is not whole: %q", table)
	}

	check(t, s.Close()) // with its guests attached
	if left, _ := filepath.Glob(path + "*"); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
}

func TestListenLeavesOthersFilesAlone(t *testing.T) {
	for _, suffix := range []string{"", ".1", ".ssdt"} {
		path := socketPath(t)
		check(t, os.WriteFile(path+suffix, []byte("mine"), 0o644))
		_, err := simpci.Config{Profiles: []string{"gfx1100", "gfx1100"}, RuntimePM: true}.Listen(path)
		left, _ := filepath.Glob(path + "*")
		if text, _ := os.ReadFile(path + suffix); err == nil || len(left) != 1 || string(text) != "mine" {
			t.Errorf("with a file at %q, Listen gave %v and left %v", suffix, err, left)
		}
	}
	if _, err := mi210.Listen(socketPath(t) + strings.Repeat("x", 108)); err == nil || !strings.Contains(err.Error(), "can have 107 bytes") {
		t.Errorf("a long path gave %v", err)
	}
}

func TestRAMAndInterrupts(t *testing.T) {
	_, path := serve(t, mi210)
	c, interrupt := dial(t, path), eventfd(t)
	ram := c.startMI210(interrupt)
	if got := c.runToFence(ram, 1); got != 1 {
		t.Errorf("the fence is %d, want 1", got)
	}
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(interrupt), Events: unix.POLLIN}}, 30_000)
	if n == 0 && err == nil {
		t.Error("no interrupt came")
	}
	if err := unix.Ftruncate(ram, 0); err == nil {
		t.Error("the client could take RAM away")
	}
	c.must(dmaUnmap, pack(24, 0, uint64(ramBus), uint64(ramSize)))
	if got := c.runToFence(ram, 2); got != 1 {
		t.Errorf("the device wrote the fence %d to RAM that it no longer has", got)
	}
}

func TestInterruptThatBlocksStopsNothing(t *testing.T) {
	_, path := serve(t, mi210)
	c, full := dial(t, path), eventfd(t)
	_, err := unix.Write(full, pack(^uint64(1)))
	check(t, err)
	ram := c.startMI210(full)
	check(t, unix.SetNonblock(full, false))
	for n := 1; n < 10; n++ {
		if got := c.runToFence(ram, n); int(got) != n {
			t.Errorf("the fence is %d, want %d", got, n)
		}
	}
	_, err = unix.Read(full, make([]byte, 8)) // lets the write end
	check(t, err)
}

func TestBadRequestsGetErrors(t *testing.T) {
	reports := make(chan sim.Violation, 100)
	_, path := serve(t, simpci.Config{Profiles: mi210.Profiles, OnViolation: func(v sim.Violation) { reports <- v }})
	c, ram := dial(t, path), memfd(t, unix.MFD_ALLOW_SEALING)
	c.must(dmaMap, mapRequest(0, ramBus, ramSize), ram)
	for _, bad := range []struct {
		command uint16
		body    []byte
		file    int
		errno   syscall.Errno
		detail  string
	}{
		{99, nil, ram, syscall.ENOTSUP, "command 99"},
		{version, pack(1), ram, syscall.ENOTSUP, "version 1.0"},
		{dmaMap, pack(1), ram, syscall.EINVAL, "too few"},
		{dmaMap, mapRequest(0, 0, ramSize), memfd(t, 0), syscall.EINVAL, "memory-backend-memfd"},
		{dmaMap, mapRequest(0, 0, 2*ramSize), ram, syscall.EINVAL, "not within a file"},
		{dmaMap, mapRequest(1<<64-ramSize, 0, ramSize), ram, syscall.EINVAL, "not within a file"},
		{dmaMap, mapRequest(0, 1<<42-ramSize/2, ramSize), ram, syscall.EINVAL, "not whole pages below"},
		{dmaMap, mapRequest(0, 1<<64-ramSize, ramSize), ram, syscall.EINVAL, "not whole pages below"},
		{dmaMap, mapRequest(0, 1, ramSize), ram, syscall.EINVAL, "not whole pages below"},
		{dmaMap, mapRequest(0, ramBus-ramSize/2, ramSize), ram, syscall.EEXIST, "exists"},
		{regionInfo, pack(32, 0, 9, [5]uint32{}), ram, syscall.EINVAL, "no region 9"},
		{setIRQs, pack(20, 0x24, 2, 0, 1), ram, syscall.EINVAL, "one interrupt"},
		{regionRead, pack(uint64(4094), config, 4), ram, syscall.EINVAL, "cannot access"},
		{regionRead, pack(^uint64(1), config, 4), ram, syscall.EINVAL, "cannot access"},
		{regionRead, pack(uint64(0), 0, 1<<30), ram, syscall.EINVAL, "cannot access"},
		{regionRead, pack(uint64(0), 1, 4), ram, syscall.EINVAL, "cannot access"},
		{regionWrite, pack(uint64(0), registers, 8, 1), ram, syscall.EINVAL, "claims 8"},
	} {
		if errno := c.call(bad.command, bad.body, bad.file).errno; errno != bad.errno {
			t.Fatalf("the command %d with %x gave %v, want %v", bad.command, bad.body, errno, bad.errno)
		}
		if v := <-reports; v.Name != "vfio-user" || !strings.Contains(v.Detail, bad.detail) {
			t.Errorf("the command %d with %x was reported as %q, want %q", bad.command, bad.body, v, bad.detail)
		}
	}

	check(t, c.send([]byte("GET / HTTP/1.0\r\n")))
	if _, err := c.conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after a message with no frame, a read gave %v", err)
	}
	if v := <-reports; !strings.Contains(v.Detail, "does not speak vfio-user") {
		t.Errorf("a message with no frame was reported as %q", v)
	}
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(entries)
}

func TestEachGuestGetsAFreshGPU(t *testing.T) {
	before := openFiles(t)
	t.Run("guests", func(t *testing.T) {
		_, path := serve(t, mi210)
		for range 3 {
			c := dial(t, path)
			if mib, vram := c.read(registers, vramSizeRegister), c.read(0, 1<<20); mib != 2048 || vram != 0 {
				t.Errorf("a new guest finds %d MiB, and %#x in VRAM", mib, vram)
			}
			c.write(registers, vramSizeRegister, 1)
			c.write(0, 1<<20, 0x5ec2e7)
			c.runToFence(c.startMI210(eventfd(t)), 1)
			c.must(deviceInfo, nil, eventfd(t), eventfd(t))
			c.conn.Close()
		}
	})
	for start := time.Now(); openFiles(t) > before; time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatalf("%d files are open, and %d were", openFiles(t), before)
		}
	}
}

func TestCloseDoesNotWaitForAClientThatNeverReads(t *testing.T) {
	s, path := serve(t, mi210)
	c := dial(t, path)
	check(t, c.send(message(regionRead, 0, pack(uint64(0), 0, 1<<20))))
	_, err := c.conn.Read(make([]byte, 1))
	check(t, err)
	check(t, s.Close())
}

// Whatever comes over the socket, the server lives to serve the next guest.
func FuzzSocket(f *testing.F) {
	for seed := range uint64(16) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		_, path := serve(t, mi210)
		c, random := dial(t, path), rand.New(rand.NewPCG(seed, 1))
		interrupt := eventfd(t)
		ram := c.startMI210(interrupt)
		files := []int{ram, ram, interrupt, memfd(t, 0)}
		go io.Copy(io.Discard, c.conn) //nolint:errcheck // it ends with the connection
		for i := range 300 {
			messages := [][]byte{
				message(version, 0, pack(0)),
				message(dmaMap, 0, mapRequest(0, ramBus, ramSize)),
				message(dmaUnmap, 0, pack(24, 0, uint64(ramBus), uint64(ramSize))),
				message(regionInfo, 0, pack(32, 0, random.IntN(9), [5]uint32{})),
				message(irqInfo, 0, pack(16, 0, 1, 0)),
				message(setIRQs, 0, pack(20, 0x24, 1, 0, 1)),
				message(regionRead, 0, pack(uint64(4), random.IntN(9), 4)),
				message(regionWrite, 0, pack(uint64(4), random.IntN(9), 4, 1)),
				message(regionWrite, 0, pack(uint64(8), doorbells, 8, uint64(32*i))),
			}
			m := messages[random.IntN(len(messages))]
			for range random.IntN(3) {
				at := 4 * random.IntN(len(m)/4)
				if isSize := at == 4; !isSize || i > 280 {
					le.PutUint32(m[at:], 1<<random.IntN(33)-random.Uint32N(2))
				}
			}
			if c.send(m, files[random.IntN(len(files)):]...) != nil {
				break // it has been thrown out
			}
		}
		c.conn.Close()

		next := dial(t, path)
		if got := next.runToFence(next.startMI210(interrupt), 1); got != 1 {
			t.Errorf("the next guest's fence is %d, want 1", got)
		}
	})
}
