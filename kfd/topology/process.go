package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// processDir has a directory for each process that has KFD open.
const processDir = "sys/class/kfd/kfd/proc"

// A Usage is what one process holds on one GPU. See also [GPUUsage].
type Usage struct {
	// PID is the process's number outside any container. On FreeBSD it is 0 if
	// the process has gone and left this behind, or is hidden from this user.
	PID int
	// Command is its name, or empty if this process cannot see it.
	Command       string
	GPUID         uint32 // see [Node.GPUID]
	VRAM          uint64 // bytes; on an APU the kernel may count too few
	ComputeQueues int
	SDMAQueues    int

	// Thread is the id of the thread that opened KFD. It is set only on FreeBSD, where
	// the driver knows a process by that id. Once the thread has ended, another may
	// get its id, and PID and Command are then that other thread's.
	Thread int
	// OtherQueues counts the queues whose kind and GPU the driver does not tell, which
	// happens only on FreeBSD. They are all listed under the process's first GPU.
	OtherQueues int
}

// Processes lists who holds memory or queues on each GPU, by PID and then by
// GPUID. Graphics clients do not use KFD, and are not listed. The error matches
// [errors.ErrUnsupported] where src keeps no such list.
func Processes(src Source) ([]Usage, error) {
	host := src.Host()
	if isFreeBSD(src) {
		return freeBSDProcesses(host)
	}
	if !exists(host, processDir) {
		return nil, fmt.Errorf("listing processes needs /%s of a running Linux machine: %w", processDir, errors.ErrUnsupported)
	}
	pids, err := numberedEntries(host, processDir)
	if err != nil {
		return nil, err
	}
	named := !inPIDNamespace(host)
	var all []Usage
	for _, pid := range pids {
		command := ""
		if named {
			command = readName(host, "proc/"+strconv.Itoa(pid)+"/comm")
		}
		byGPU := readUsage(host, processDir+"/"+strconv.Itoa(pid))
		for _, id := range slices.Sorted(maps.Keys(byGPU)) {
			u := byGPU[id]
			u.PID, u.Command, u.GPUID = pid, command, id
			all = append(all, u)
		}
	}
	return all, nil
}

// heldByProcesses adds up the VRAM that KFD's processes hold on a GPU. It is nil
// where the machine keeps no list of them, or has lost count.
func (n *Node) heldByProcesses(host fs.FS) *uint64 {
	pids, err := numberedEntries(host, processDir)
	if err != nil || n.GPUID == 0 {
		saved, err := strconv.ParseUint(readName(n.tree, n.path(heldFile)), 10, 64)
		if err != nil {
			return nil
		}
		return &saved
	}
	var sum uint64
	for _, pid := range pids {
		size, wrapped := readHeld(host, fmt.Sprintf("%s/%d/vram_%d", processDir, pid, n.GPUID))
		if wrapped {
			return nil
		}
		sum += size
	}
	return &sum
}

// readHeld reads a process's count of VRAM. On an APU, Linux 6.12 takes freed GTT
// off that count though it never added it, so that the count can fall below 0 and
// wrap round. The size is then 0.
func readHeld(host fs.FS, name string) (size uint64, wrapped bool) {
	size, _ = strconv.ParseUint(readName(host, name), 10, 64) // the process may have ended
	if int64(size) < 0 {
		return 0, true
	}
	return size, false
}

// inPIDNamespace reports whether /proc numbers processes otherwise than KFD.
func inPIDNamespace(host fs.FS) bool {
	const initial = "pid:[4026531836]" // PROC_PID_INIT_INO
	namespace, err := fs.ReadLink(host, "proc/self/ns/pid")
	return err == nil && namespace != initial
}

// readUsage ignores errors, since a process may end at any moment.
func readUsage(host fs.FS, dir string) map[uint32]Usage {
	const computeQueue = 0 // KFD_QUEUE_TYPE_COMPUTE; a process's others are all SDMA
	byGPU := map[uint32]Usage{}
	entries, _ := fs.ReadDir(host, dir)
	for _, e := range entries {
		suffix, isVRAM := strings.CutPrefix(e.Name(), "vram_")
		if id, err := strconv.ParseUint(suffix, 10, 32); isVRAM && err == nil {
			size, wrapped := readHeld(host, dir+"/"+e.Name())
			if size > 0 || wrapped {
				byGPU[uint32(id)] = Usage{VRAM: size}
			}
		}
	}
	queues, _ := numberedEntries(host, dir+"/queues")
	for _, q := range queues {
		queue := dir + "/queues/" + strconv.Itoa(q)
		id, err1 := readNumber(host, queue+"/gpuid")
		kind, err2 := readNumber(host, queue+"/type")
		if err1 != nil || err2 != nil {
			continue
		}
		u := byGPU[id]
		if kind == computeQueue {
			u.ComputeQueues++
		} else {
			u.SDMAQueues++
		}
		byGPU[id] = u
	}
	return byGPU
}
