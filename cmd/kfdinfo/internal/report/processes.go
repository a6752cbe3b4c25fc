package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gokfd/gokfd/kfd/topology"
)

// A holder is what one process has on one GPU.
type holder struct {
	GPU           int    `json:"gpu"`
	Node          int    `json:"node"`
	PID           int    `json:"pid"`
	Command       string `json:"command"`
	VRAM          uint64 `json:"vram_bytes"`
	ComputeQueues int    `json:"compute_queues"`
	SDMAQueues    int    `json:"sdma_queues"`
	Thread        int    `json:"thread,omitempty"`
	OtherQueues   int    `json:"other_queues,omitempty"`
}

// holders lists who holds the visible GPUs, in their order.
func (r *Report) holders() ([]holder, error) {
	list := []holder{}
	if len(r.GPUs) == 0 {
		return list, nil
	}
	all, err := topology.Processes(r.src)
	if err != nil && !r.simulated() { // a simulated machine has no other users
		return nil, err
	}
	index := map[uint32]int{}
	for i, g := range r.GPUs {
		index[g.GPUID] = i
	}
	for _, u := range all {
		if i, ok := index[u.GPUID]; ok {
			list = append(list, holder{i, r.GPUs[i].ID, u.PID, u.Command, u.VRAM, u.ComputeQueues, u.SDMAQueues, u.Thread, u.OtherQueues})
		}
	}
	slices.SortStableFunc(list, func(a, b holder) int { return a.GPU - b.GPU })
	return list, nil
}

// Processes prints who holds each GPU.
func (r *Report) Processes(w io.Writer) error {
	list, err := r.holders()
	if err != nil {
		return err
	}
	return r.holderTable(w, list)
}

func (r *Report) holderTable(w io.Writer, list []holder) error {
	t := table(w)
	fmt.Fprint(t, "GPU\tTARGET\tPID\tCOMMAND\tVRAM\tCOMPUTE QUEUES\tSDMA QUEUES")
	byThread := len(list) > 0 && list[0].Thread != 0 // as on FreeBSD
	if byThread {
		fmt.Fprint(t, "\tOTHER QUEUES\tTHREAD")
	}
	fmt.Fprintln(t)
	for _, u := range list {
		pid, command := strconv.Itoa(u.PID), cmp.Or(u.Command, "?")
		if byThread && u.PID == 0 {
			pid, command = "-", "(gone)"
		}
		fmt.Fprintf(t, "%d\t%v\t%s\t%s\t%s\t%d\t%d", u.GPU, r.GPUs[u.GPU].Target, pid, command, size(u.VRAM), u.ComputeQueues, u.SDMAQueues)
		if byThread {
			fmt.Fprintf(t, "\t%d\t%d", u.OtherQueues, u.Thread)
		}
		fmt.Fprintln(t)
	}
	return t.Flush()
}

// ProcessesJSON is Processes for a program.
func (r *Report) ProcessesJSON(w io.Writer) error {
	list, err := r.holders()
	if err != nil {
		return err
	}
	return encode(w, struct {
		Version   int      `json:"version"`
		Processes []holder `json:"processes"`
	}{jsonVersion, list})
}
