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

// freeBSDProcesses is [Processes] for FreeBSD's port. Its records go by thread,
// and outlast their processes where it cleans up nothing.
func freeBSDProcesses(host fs.FS) ([]Usage, error) {
	if !exists(host, processDir) {
		return nil, fmt.Errorf("listing processes needs sysctl sys.class.kfd.kfd.proc of a running FreeBSD machine: %w", errors.ErrUnsupported)
	}
	threads, err := numberedEntries(host, processDir)
	if err != nil {
		return nil, err
	}
	var all []Usage
	for _, thread := range threads {
		owner := "proc/" + strconv.Itoa(thread)
		status, _ := readText(host, owner+"/status") // the thread may be gone
		pid, _ := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(status, "Tgid:")))
		command := readName(host, owner+"/comm")
		for _, u := range readRecord(host, processDir+"/"+strconv.Itoa(thread), pid == 0) {
			u.PID, u.Thread, u.Command = pid, thread, command
			all = append(all, u)
		}
	}
	slices.SortStableFunc(all, func(a, b Usage) int { return a.PID - b.PID })
	return all, nil
}

// readRecord returns a record's usage by GPUID. An orphan is listed even if it
// shows nothing, since its host memory does not show.
func readRecord(host fs.FS, dir string, orphan bool) (list []Usage) {
	byGPU := readUsage(host, dir)
	queues, _ := numberedEntries(host, dir+"/queues") // the record may have gone
	others := len(queues)
	for _, id := range slices.Sorted(maps.Keys(byGPU)) {
		u := byGPU[id]
		u.GPUID = id
		others -= u.ComputeQueues + u.SDMAQueues
		list = append(list, u)
	}
	if len(list) == 0 && (orphan || others > 0) {
		list = firstGPU(host, dir)
	}
	if len(list) > 0 {
		list[0].OtherQueues = max(others, 0)
	}
	return list
}

// firstGPU returns an empty usage of the first GPU that a record knows, if any.
func firstGPU(host fs.FS, dir string) []Usage {
	entries, _ := fs.ReadDir(host, dir) // the record may have gone
	for _, e := range entries {
		id, err := strconv.ParseUint(strings.TrimPrefix(e.Name(), "vram_"), 10, 32)
		if err == nil {
			return []Usage{{GPUID: uint32(id)}}
		}
	}
	return nil
}
