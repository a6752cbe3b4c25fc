package freebsd_test

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// sysctlTree is FreeBSD's tree of OIDs, as kern_sysctl.c walks it.
type sysctlTree struct {
	script
	oids    map[string][]int32
	shown   map[string]string // what each attribute's handler prints
	threads map[int32]int32   // the process of each
	read    []string
}

// newTree takes "name=text" for an attribute, and "name" for an empty node.
func newTree(lines ...string) *sysctlTree {
	s := &sysctlTree{script: script{root: fstest.MapFS{}}, oids: map[string][]int32{}, shown: map[string]string{}}
	for _, line := range lines {
		name, text, isLeaf := strings.Cut("sys.class.kfd.kfd."+line, "=")
		if isLeaf {
			s.shown[name] = text
		}
		var oid []int32
		for i := range strings.Count(name, ".") + 1 {
			node := strings.Join(strings.Split(name, ".")[:i+1], ".")
			if s.oids[node] == nil {
				s.oids[node] = append(slices.Clone(oid), int32(0x7fff0000+len(s.oids)))
			}
			oid = s.oids[node]
		}
	}
	return s
}

// Sysctl drops the last character, as linuxkpi does even if it is no newline.
func (s *sysctlTree) Sysctl(name string) ([]byte, freebsd.Errno) {
	text, ok := s.shown[name]
	if !ok {
		return nil, freebsd.ENOENT
	}
	s.read = append(s.read, name)
	return []byte(text[:len(text)-1] + "\x00"), 0
}

func (s *sysctlTree) SysctlOID(oid []int32, in, out []byte) (int, freebsd.Errno) {
	var answer []int32
	switch [2]int32(oid) {
	case [2]int32{0, 3}:
		answer = s.oids[string(in)]
	case [2]int32{0, 7}:
		for _, other := range s.oids {
			if slices.Compare(other, oid[2:]) > 0 && (answer == nil || slices.Compare(other, answer) < 0) {
				answer = other
			}
		}
	case [2]int32{0, 1}:
		for name, other := range s.oids {
			if slices.Equal(other, oid[2:]) {
				return copy(out, name+"\x00"), 0
			}
		}
	case [2]int32{1, 14}:
		if oid[2] != 1 || s.threads[oid[3]] == 0 {
			return 0, freebsd.ESRCH
		}
		binary.LittleEndian.PutUint32(out[72:], uint32(s.threads[oid[3]]))
		copy(out[447:], "vecadd\x00left over")
		return 1088, 0
	}
	if answer == nil {
		return 0, freebsd.ENOENT
	}
	n, _ := binary.Encode(out, binary.LittleEndian, answer)
	return n, 0
}

// onPort is a machine that the topology package takes for FreeBSD.
type onPort struct {
	ioctl.Driver
	backend *freebsd.Backend
}

func (m onPort) Host() fs.FS                    { return m.backend.Host() }
func (onPort) Capabilities() ioctl.Capabilities { return ioctl.Capabilities{Name: "FreeBSD amdkfd"} }

func machineOn(sys freebsd.Syscalls) onPort {
	return onPort{backend: freebsd.New(sys, freebsd.Options{})}
}

func TestProcessesComeFromSysctl(t *testing.T) {
	s := newTree(
		// On stock linuxkpi a queue is an empty node.
		"proc.100700.pasid=32769\n", "proc.100700.queues.0", "proc.100700.queues.2", "proc.100700.stats_54177.cu_occupancy=0\n",
		"proc.100700.vram_54177=2097152\n", "proc.100700.sdma_54177=0\n", "proc.100700.vram_600=0\n",
		// Its process has gone, and so has that of the next, which left only its record.
		"proc.100300.queues.0", "proc.100300.vram_54177=0\n",
		"proc.100400.queues", "proc.100400.vram_54177=0\n",
		// It lives, and holds nothing.
		"proc.100500.queues", "proc.100500.vram_54177=0\n",
		// The driver prints these with no newline, and a port may yet add one.
		"proc.100600.queues.0.gpuid=54177", "proc.100600.queues.0.type=0", "proc.100600.vram_54177=0\n",
		"proc.100600.queues.1.gpuid=54177\n", "proc.100600.queues.1.type=1\n",
		"topology.nodes.1.gpu_id=54177\n",
	)
	s.threads = map[int32]int32{100700: 41, 100500: 42, 100600: 43}
	got, err := topology.Processes(machineOn(s))
	want := []topology.Usage{
		{Thread: 100300, GPUID: 54177, OtherQueues: 1},
		{Thread: 100400, GPUID: 54177},
		{PID: 41, Thread: 100700, Command: "vecadd", GPUID: 54177, VRAM: 2 << 20, OtherQueues: 2},
		{PID: 43, Thread: 100600, Command: "vecadd", GPUID: 54177, SDMAQueues: 1, OtherQueues: 1},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
	for _, name := range s.read {
		if strings.Contains(name, "sdma_") || strings.Contains(name, "cu_occupancy") {
			t.Errorf("%s was read", name)
		}
	}
	if len(s.opened) > 0 {
		t.Errorf("listing opened %v", s.opened)
	}
}

func TestNoProcessesAndNoList(t *testing.T) {
	if got, err := topology.Processes(machineOn(newTree("proc"))); len(got) > 0 || err != nil {
		t.Errorf("with no process: %v, %v", got, err)
	}
	_, err := topology.Processes(machineOn(newTree("topology")))
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "sys.class.kfd.kfd.proc") {
		t.Errorf("with no list: %v", err)
	}
}
