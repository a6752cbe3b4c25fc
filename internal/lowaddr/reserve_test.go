//go:build linux

package lowaddr

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/rawmem"
)

// A lower limit puts amd64 where arm64 is: the system's choice is too high.
func TestReservationsStayBelowTheLimit(t *testing.T) {
	const size = 3 << 20
	f := finder{limit: 1 << 38}
	seen := make(map[uintptr]bool)
	for i := range 100 {
		if i == 50 {
			f.cursor.Store(f.limit / 4) // a full lap, onto addresses that are taken
		}
		addr, err := f.reserve(size, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
		if err != nil || uint64(addr)+size > f.limit || seen[addr] {
			t.Fatalf("reservation %d: %#x, %v", i, addr, err)
		}
		seen[addr] = true
		defer func() { _ = unix.MunmapPtr(rawmem.Pointer(addr), size) }()
	}
	if _, err := f.reserve(uintptr(f.limit), unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE); err == nil {
		t.Error("a reservation as large as the limit succeeded")
	}
}
