package ptrace

import "testing"

// twoPages is a kernel that serves only reads, from the first two pages.
type twoPages struct {
	kernel
	memory     [2 * 4096]byte
	readSecond bool
}

func (k *twoPages) read(_ stop, addr uint64, b []byte) error {
	k.readSecond = k.readSecond || addr >= 4096
	copy(b, k.memory[addr:])
	return nil
}

func TestAPathIsReadOnlyFromItsOwnPages(t *testing.T) {
	const path = "/dev/kfd"
	for addr, wantSecond := range map[uint64]bool{0: false, 4087: false, 4088: true, 4092: true} {
		k := new(twoPages)
		copy(k.memory[addr:], path)
		f := follower{kernel: k}
		got := string(f.readPath(stop{}, addr))
		if got != path || k.readSecond != wantSecond {
			t.Errorf("at %d: got %q, and the second page was read: %v", addr, got, k.readSecond)
		}
	}
}
