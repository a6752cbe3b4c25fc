package trace

import (
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// doorbellPage is the size and alignment of a process's doorbells on a GPU.
const doorbellPage = 0x2000

// A step is a call in a form that does not change from run to run: each
// address, handle and id is replaced by a description of what it stands for.
type step struct {
	index   int // in the trace's records
	name    string
	request ioctl.Request
	args    []term
	outcome string
	results []term
	made    *object
	// returnOnly is set if the tracer did not see the call begin.
	returnOnly bool
}

// objects yields what a step made or refers to, once for each mention.
func (s *step) objects(yield func(*object) bool) {
	for _, terms := range [][]term{s.args, s.results} {
		for i := range terms {
			if terms[i].object != nil && !yield(terms[i].object) {
				return
			}
		}
	}
	if s.made != nil {
		yield(s.made)
	}
}

// subject returns the first object that a step refers to, or nil.
func (s *step) subject() *object {
	for o := range s.objects {
		return o
	}
	return nil
}

func (s *step) hashTerms() {
	for _, terms := range [][]term{s.args, s.results} {
		for i, t := range terms {
			terms[i].hash = mixText(mixText(0, t.name), t.value)
		}
	}
}

// A term is a field of a step.
type term struct {
	name, value string
	object      *object // what the value refers to, if anything
	offset      uint64  // of an address, within the object
	gpu         int     // the GPU that the value names, counted from 1, or 0
	hash        uint64  // of the name and the value
	// fleeting is set on an argument that the driver overwrites, which a
	// tracer that saw only the return cannot know.
	fleeting bool
}

func (t *term) setGPU(number int) {
	t.gpu, t.value = number, fmt.Sprint("GPU ", number-1)
}

// An object is something that a call made or first named.
type object struct {
	what       string
	serial     int     // rises with each that a process makes
	host       bool    // a buffer in system memory
	addr, size uint64  // of a buffer
	twin       *object // its counterpart in the other trace
	twinID     int     // the same in both twins, and in no others
}

func (o *object) hasTwin() bool { return o != nil && o.twin != nil }

type objectKey struct {
	meaning meaning
	value   uint64
}

// A process tracks what the numbers of one process stand for.
type process struct {
	objects  map[objectKey]*object
	buffers  addressMap
	gpus     map[uint64]int // numbered from 1, by first use
	made     int
	lastWait string
	steps    []*step
}

// stepsOf returns the steps of each process, in the order of their first calls.
func stepsOf(t *Trace) [][]*step {
	byPID := make(map[int]*process)
	var order []*process
	for i := range t.Records {
		r := &t.Records[i]
		if r.Call == Lost {
			continue
		}
		p := byPID[r.PID]
		if p == nil {
			p = &process{objects: make(map[objectKey]*object), gpus: make(map[uint64]int)}
			byPID[r.PID], order = p, append(order, p)
		}
		p.add(i, r)
	}
	steps := make([][]*step, len(order))
	for i, p := range order {
		steps[i] = p.steps
		for _, s := range p.steps {
			s.hashTerms()
		}
	}
	return steps
}

func (p *process) add(index int, r *Record) {
	if timing(r) {
		return
	}
	s := &step{index: index, name: r.Name(), request: r.request(), outcome: r.outcome()}
	s.returnOnly = r.In == nil && r.Out != nil
	if s.outcome == "ETIMEDOUT" { // FreeBSD has no ETIME
		s.outcome = "ETIME"
	}
	inputs, outputs := r.inputs(), r.outputs()
	if s.request == ioctl.AMDKFD_IOC_WAIT_EVENTS {
		p.addWait(s, r, outputs)
		return
	}
	s.args = make([]term, 0, len(inputs))
	machine := specs[s.request].machine
	for _, f := range inputs {
		if f.meaning == incidental || machine && f.dir == inOut {
			continue
		}
		t := p.term(f)
		switch {
		case r.Call == Open:
			t.value = deviceKind(r.Path)
		case f.name == "event_page_offset":
			t = p.term(field{name: f.name, value: f.value, meaning: handle})
		case f.name == "va_addr" || f.name == "mmap_offset":
			t.value, t.object = presence(f.value), nil // where a new buffer goes
		}
		t.fleeting = f.dir == inOut
		s.args = append(s.args, t)
	}
	if s.outcome == "ok" {
		s.made = p.update(r, inputs, outputs)
		for _, f := range outputs {
			// Ids, handles and offsets are the driver's to choose.
			if f.dir&out != 0 && f.meaning <= padding && !machine {
				s.results = append(s.results, p.term(f))
			}
		}
	}
	p.steps = append(p.steps, s)
}

// addWait keeps a wait only if it is the first to report some error or
// exception: how often a process waits, and for how long, is timing.
func (p *process) addWait(s *step, r *Record, outputs []field) {
	for _, f := range outputs {
		if name, _, inArray := strings.Cut(f.name, "["); inArray && f.dir == out {
			f.name = name
			s.results = append(s.results, p.term(f))
		}
	}
	news := r.Errno
	for _, t := range s.results {
		news += t.value
	}
	if news != "" && news != p.lastWait {
		p.lastWait, p.steps = news, append(p.steps, s)
	}
}

// deviceKind drops what is the machine's choice: a render node's number, and
// which of its names FreeBSD has for a node.
func deviceKind(path string) string {
	kind := strings.TrimRight(path, "0123456789")
	switch kind {
	case ioctl.KFDPath + "/":
		return ioctl.KFDPath
	case "/dev/drm/":
		return "/dev/dri/renderD"
	}
	return kind
}

func presence(v uint64) string {
	if v == 0 {
		return "0"
	}
	return "an address"
}

// term says what a field's value stands for.
func (p *process) term(f field) term {
	t := term{name: f.name, value: f.String()}
	switch f.meaning {
	case pointer:
		t.value = presence(f.value)
	case address:
		t.value = presence(f.value)
		if b := p.buffers.find(f.value); b != nil {
			t.object, t.offset = b, f.value-b.addr
			t.value = fmt.Sprintf("%s + %#x", b.what, t.offset)
		}
	case gpuID:
		if f.value != 0 {
			if p.gpus[f.value] == 0 {
				p.gpus[f.value] = len(p.gpus) + 1
			}
			t.setGPU(p.gpus[f.value])
		}
	case descriptor, mmapOffset, handle, queueID, eventID:
		if o := p.objects[objectKey{f.meaning, f.value}]; o != nil {
			t.value, t.object = o.what, o
		} else if f.meaning == descriptor {
			t.value = "a descriptor" // a duplicate, or older than the trace
		} else if f.value != 0 || f.meaning == queueID {
			t.value = "unknown"
		}
	}
	if t.value == ioctl.KFDPath {
		t.object = nil // every open of KFD gives the same
	}
	return t
}

func (p *process) define(m meaning, value uint64, what string) *object {
	p.made++
	o := &object{what: what, serial: p.made}
	p.objects[objectKey{m, value}] = o
	return o
}

// update notes what a successful call made or released, and returns the former.
func (p *process) update(r *Record, inputs, outputs []field) *object {
	switch r.Call {
	case Open:
		return p.define(descriptor, uint64(r.FD), deviceKind(r.Path))
	case Close:
		delete(p.objects, objectKey{descriptor, uint64(r.FD)})
		return nil
	}
	switch r.request() {
	case ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, ioctl.AMDKFD_IOC_IMPORT_DMABUF:
		size, flags := valueOf(inputs, "size"), valueOf(inputs, "flags")
		b := p.define(handle, valueOf(outputs, "handle"), fmt.Sprintf("buffer(%#x %s)", size, allocFlags.format(flags)))
		b.host = flags&(ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT|ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) != 0
		b.addr, b.size = valueOf(inputs, "va_addr"), size
		p.buffers.add(b)
		// Doorbells are mapped at the offset that CREATE_QUEUE gave.
		if offset := valueOf(outputs, "mmap_offset"); offset != 0 && flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL == 0 {
			p.objects[objectKey{mmapOffset, offset}] = b
		}
		return b
	case ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU:
		key := objectKey{handle, valueOf(inputs, "handle")}
		if freed := p.objects[key]; freed != nil {
			p.buffers.remove(freed)
		}
		delete(p.objects, key)
	case ioctl.AMDKFD_IOC_CREATE_QUEUE:
		p.define(mmapOffset, valueOf(outputs, "doorbell_offset")&^(doorbellPage-1), "doorbells")
		return p.define(queueID, valueOf(outputs, "queue_id"), queueTypes.format(valueOf(inputs, "queue_type"))+" queue")
	case ioctl.AMDKFD_IOC_DESTROY_QUEUE:
		delete(p.objects, objectKey{queueID, valueOf(inputs, "queue_id")})
	case ioctl.AMDKFD_IOC_CREATE_EVENT:
		return p.define(eventID, valueOf(outputs, "event_id"), eventTypes.format(valueOf(inputs, "event_type"))+" event")
	case ioctl.AMDKFD_IOC_DESTROY_EVENT:
		delete(p.objects, objectKey{eventID, valueOf(inputs, "event_id")})
	}
	return nil
}
