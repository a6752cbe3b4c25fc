//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// A witness turns what a device sees into facts: names and values in which no
// address or id is left, so that two runtimes can be compared.
type witness struct {
	gpus []profile.GPU

	mu       sync.Mutex // guards the rest, and is held in every method below observer
	view     machine.View
	object   *codeObject
	buffers  []namedBuffer
	queues   map[int]*queueState // by serial
	scene    string
	launches int
	values   map[string]map[string]bool // each value that a fact has had
	lists    map[string][]string        // facts that are sequences
}

type namedBuffer struct {
	name       string
	addr, size uint64
}

type queueState struct {
	machine.QueueInfo
	doorbell, next uint64 // the last value rung, and the index after the last packet
	afterLaunch    bool   // the last packet launched one of the job's kernels
	submission     submission
}

func (q *queueState) isAQL() bool { return q.Args.QueueType == ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL }

func newWitness(gpus []profile.GPU) *witness {
	return &witness{gpus: gpus, queues: map[int]*queueState{}, values: map[string]map[string]bool{}, lists: map[string][]string{}}
}

func (w *witness) expect(object *codeObject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.object = object
}

func (w *witness) name(name string, addr uint64, size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffers = append(w.buffers, namedBuffer{name, addr, uint64(size)})
}

func (w *witness) begin(scene string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scene = scene
}

// busy describes a queue that has not run exactly up to its doorbell. Both
// runtimes must reach that state, which is how their doorbells are compared.
func (w *witness) busy() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range w.queues {
		end := q.doorbell
		if q.isAQL() {
			end++
		}
		if end != q.next {
			return fmt.Sprintf("a queue of type %d has run up to index %d, and its doorbell holds %d", q.Args.QueueType, q.next, q.doorbell)
		}
	}
	return ""
}

// facts returns all that was seen.
func (w *witness) facts() facts {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := facts{}
	for name, values := range w.values {
		f[name] = strings.Join(slices.Sorted(maps.Keys(values)), " or ")
	}
	for name, list := range w.lists {
		f[name] = strings.Join(list, ", ")
	}
	return f
}

func (w *witness) observer() machine.Observer {
	enter := func(v machine.View) (leave func()) {
		w.mu.Lock()
		w.view = v
		return w.mu.Unlock
	}
	queue := func(q machine.QueueInfo) *queueState {
		w.queues[q.Serial] = cmp.Or(w.queues[q.Serial], &queueState{QueueInfo: q})
		return w.queues[q.Serial]
	}
	return machine.Observer{
		Ioctl: func(v machine.View, req ioctl.Request, arg []byte, err error) {
			defer enter(v)()
			if err == nil {
				w.ioctl(req, arg)
			}
		},
		Doorbell: func(v machine.View, q machine.QueueInfo, value uint64) {
			defer enter(v)()
			queue(q).doorbell = value
		},
		Packet: func(v machine.View, info machine.QueueInfo, index uint64, packet []byte) {
			defer enter(v)()
			if q := queue(info); q.isAQL() {
				q.next = index + 1
				w.aql(q, packet)
			} else {
				q.next = index + uint64(len(packet))
				w.sdma(q, packet)
			}
		},
		PM4: func(v machine.View, _ machine.QueueInfo, command []byte) {
			defer enter(v)()
			w.state("indirect commands", words(command))
		},
	}
}

// state records a value of a fact.
func (w *witness) state(name string, value any) {
	if w.values[name] == nil {
		w.values[name] = map[string]bool{}
	}
	w.values[name][fmt.Sprint(value)] = true
}

// narrate adds to one of the scene's sequences.
func (w *witness) narrate(name, item string) {
	if name = w.scene + ": " + name; w.scene != "" {
		w.lists[name] = append(w.lists[name], item)
	}
}

// read returns GPU memory. Where there is none, the fact of that will differ.
func (w *witness) read(gpu uint32, addr uint64, size int) []byte {
	data := make([]byte, size)
	if w.view.ReadGPU(gpu, addr, data) != nil && w.view.ReadCPU(addr, data) != nil {
		w.state("unreadable", fmt.Sprintf("%#x", addr))
	}
	return data
}

// fields states each named field of a structure.
func (w *witness) fields(prefix string, l layout, data []byte) {
	for _, f := range l {
		switch b := data[f.offset:][:f.size]; {
		case f.name == "":
		case f.address:
			w.state(prefix+" "+f.name, w.pointee(le.Uint64(b)))
		case !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }):
			w.state(prefix+" "+f.name, 0)
		case f.size <= 8:
			w.state(prefix+" "+f.name, fmt.Sprintf("%#x", le.Uint64(append(slices.Clone(b), make([]byte, 8)...))))
		default:
			w.state(prefix+" "+f.name, fmt.Sprintf("% x", b))
		}
	}
}

// pointee says what an address points to.
func (w *witness) pointee(addr uint64) string {
	if addr == 0 {
		return "0"
	}
	if b, ok := w.jobBuffer(addr); ok {
		if addr == b.addr {
			return b.name
		}
		return fmt.Sprint(b.name, "+", addr-b.addr)
	}
	for _, q := range w.queues {
		switch {
		case addr == q.Args.RingBaseAddress:
			return "ring"
		case addr == descriptorOf(q.Args):
			return "amd_queue_t"
		}
	}
	switch info, ok := w.view.BufferAt(addr); {
	case !ok:
		return "unmapped"
	case info.Flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM != 0:
		return "VRAM"
	}
	return "host memory"
}

func (w *witness) jobBuffer(addr uint64) (namedBuffer, bool) {
	for _, b := range w.buffers {
		if addr-b.addr < b.size {
			return b, true
		}
	}
	return namedBuffer{}, false
}

// role states the flags of the memory that serves a purpose.
func (w *witness) role(role string, addr uint64) {
	info, ok := w.view.BufferAt(addr)
	if !ok {
		w.state("flags of "+role, "none")
		return
	}
	var names []string
	for bit := range 32 {
		if info.Flags>>bit&1 != 0 {
			names = append(names, cmp.Or(flagNames[bit], fmt.Sprint("bit", bit)))
		}
	}
	if info.SVM {
		names = []string{"SVM"}
	}
	w.state("flags of "+role, strings.Join(names, " "))
}

var flagNames = map[int]string{0: "VRAM", 1: "GTT", 2: "USERPTR", 25: "U", 26: "C", 28: "N", 29: "P", 30: "X", 31: "W"}

// used states the flags and mappings of a job's buffer, if addr is in one.
func (w *witness) used(addr uint64) {
	b, ok := w.jobBuffer(addr)
	if !ok {
		return
	}
	info, _ := w.view.BufferAt(addr)
	if info.Flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM == 0 {
		w.role("pinned buffer", addr)
		return
	}
	w.role("device buffer", addr)
	if len(w.gpus) > 1 && w.scene != "" {
		var mapped []int
		for _, id := range info.MappedOn {
			mapped = append(mapped, w.device(id))
		}
		slices.Sort(mapped)
		w.state(w.scene+": place of "+b.name, fmt.Sprint("GPU ", w.device(info.Owner), " mapped on ", mapped))
	}
}

func (w *witness) device(gpuID uint32) int {
	return slices.IndexFunc(w.gpus, func(g profile.GPU) bool { return g.ID == gpuID })
}

// words prints 32-bit words.
func words(b []byte) string {
	var s []string
	for word := range slices.Chunk(b, 4) {
		s = append(s, fmt.Sprintf("%x", le.Uint32(word)))
	}
	return strings.Join(s, " ")
}
