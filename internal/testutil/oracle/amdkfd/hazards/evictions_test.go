//go:build oracle && linux

package hazards

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// An eviction is KFD's report that it has stopped this process's queues, or undone that.
type eviction string

const (
	forMemory  eviction = "evicted to move memory"
	forSuspend eviction = "evicted for a suspend"
	forOther   eviction = "evicted"
	restored   eviction = "restored"
)

// watchEvictions returns a function that gives the reports since its last call.
// The kernel may keep only the first 30.
func (r *rig) watchEvictions() (read func() []eviction) {
	r.Helper()
	p := r.dev.KFD().Process()
	args := ioctl.SMIEventsArgs{Gpuid: r.dev.Info().GPUID}
	r.ok(ioctl.Call(p.Driver(), p.FD(), ioctl.AMDKFD_IOC_SMI_EVENTS, &args))
	fd := int(args.AnonFD)
	r.Cleanup(func() { r.ok(unix.Close(fd)) })
	const wanted = 1<<(ioctl.KFD_SMI_EVENT_QUEUE_EVICTION-1) | 1<<(ioctl.KFD_SMI_EVENT_QUEUE_RESTORE-1)
	_, err := unix.Write(fd, binary.NativeEndian.AppendUint64(nil, wanted))
	r.ok(err)

	return func() (events []eviction) {
		text := make([]byte, 8192)
		n, err := unix.Read(fd, text)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		}
		r.ok(err)
		for line := range strings.Lines(string(text[:n])) {
			events = append(events, parseEviction(line))
		}
		return events
	}
}

func parseEviction(line string) eviction {
	var event, gpu, trigger uint32
	var time, pid int64
	_, _ = fmt.Sscanf(line, "%x %d %d %x %d", &event, &time, &pid, &gpu, &trigger) // a restore has no trigger
	switch {
	case event == ioctl.KFD_SMI_EVENT_QUEUE_RESTORE:
		return restored
	case trigger == ioctl.KFD_QUEUE_EVICTION_TRIGGER_TTM:
		return forMemory
	case trigger == ioctl.KFD_QUEUE_EVICTION_TRIGGER_SUSPEND:
		return forSuspend
	}
	return forOther
}
