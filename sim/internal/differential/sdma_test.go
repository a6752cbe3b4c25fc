//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
)

// A submission is the packets of an SDMA queue up to its doorbell, or up to
// where the next copy's preparations begin.
type submission struct {
	packets []string
	bytes   int    // of those
	copy    string // "a to b", once a copy of the job's has been seen
	signals bool   // the packets that announce completion have begun
}

// sdma states the facts of a packet.
func (w *witness) sdma(q *queueState, packet []byte) {
	const nop, pollMemory = 0, 1 << 31
	if packet[0] == nop {
		w.padding(q, packet)
		return
	}
	op := sdmaPackets[packet[0]]
	name := cmp.Or(op.name, fmt.Sprint("operation ", packet[0]))
	s := &q.submission
	if s.signals && name != "fence" && name != "trap" {
		w.submitted(q)
	}
	switch {
	case w.scene == "":
	case name == "poll" && le.Uint32(packet)&pollMemory == 0:
		name = "hdp"
		w.state("SDMA hdp", words(packet))
	case name == "gcr" && s.copy == "":
		w.state("SDMA gcr before a copy", words(packet))
	case name == "gcr":
		w.state("SDMA gcr after a copy", words(packet))
	default:
		w.fields("SDMA "+name, op.layout, packet)
	}
	switch name {
	case "copy":
		w.copy(q, packet)
	case "atomic", "fence":
		s.signals = true
	}
	s.packets = append(s.packets, name)
	s.bytes += len(packet)
	if q.next == q.doorbell {
		w.submitted(q)
	}
}

// padding states the facts of a NOP that ends a submission. One of zeros only fills
// the end of the ring.
func (w *witness) padding(q *queueState, packet []byte) {
	if le.Uint32(packet) == 0 {
		return
	}
	w.state("SDMA padding makes a submission of", fmt.Sprint(q.submission.bytes+len(packet), " bytes"))
	w.state("SDMA padding's flags and nonzero bytes", fmt.Sprint(packet[1], " ", len(bytes.Trim(packet[4:], "\x00"))))
	w.submitted(q)
}

func (w *witness) copy(q *queueState, packet []byte) {
	size, from, to := le.Uint32(packet[4:])+1, le.Uint64(packet[12:]), le.Uint64(packet[20:])
	q.submission.copy = w.pointee(from) + " to " + w.pointee(to)
	if w.scene == "" {
		return
	}
	w.narrate("order", fmt.Sprint(size, " bytes from ", q.submission.copy))
	w.state(w.scene+": SDMA "+q.submission.copy+" runs on GPU", w.device(q.Args.GPUID))
	if strings.HasPrefix(w.scene, "peer") {
		w.queue("peer SDMA", q.Args)
	} else {
		w.queue("SDMA", q.Args)
	}
	for _, addr := range []uint64{from, to} {
		if _, ok := w.jobBuffer(addr); ok {
			w.used(addr)
		} else {
			w.role("staging", addr)
		}
	}
}

func (w *witness) submitted(q *queueState) {
	s := q.submission
	w.narrate("SDMA "+cmp.Or(s.copy, "without a copy"), strings.Join(s.packets, " "))
	q.submission = submission{}
}
