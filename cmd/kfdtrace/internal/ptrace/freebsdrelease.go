package ptrace

import (
	"fmt"
	"unsafe"
)

// release detaches from every process, since FreeBSD kills those whose tracer
// exits, and the port would keep their queues. Only a stopped process can be
// detached, so each is sent SIGSTOP, and is detached when that arrives.
func (k *freebsdKernel) release() error {
	asked := make(map[int]bool) // those to which SIGSTOP is on its way
	for {
		for pid := range k.traced {
			if !asked[pid] && k.sys.kill(pid, sigStop) != nil {
				delete(k.traced, pid) // it has ended
			}
			asked[pid] = true
		}
		if len(k.traced) == 0 {
			return nil
		}
		s, err := k.wait()
		if err == nil && s.reason != ended {
			asked[s.pid] = asked[s.pid] && s.signal != sigStop
			err = k.windDown(s)
		}
		if err != nil && !wasKilled(busyAsKilled(err)) {
			return fmt.Errorf("detaching from the processes that outlive the command: %w", err)
		}
	}
}

// windDown detaches from a process if it can, and otherwise lets it run on with
// no more stops for calls and forks.
func (k *freebsdKernel) windDown(s stop) error {
	var noEvents int32
	err := k.sys.ptrace(ptSetEventMask, s.pid, unsafe.Pointer(&noEvents), int(unsafe.Sizeof(noEvents)))
	if err != nil {
		return err
	}
	if s.signal != sigStop {
		return k.sys.proceed(ptContinue, s.pid, s.signal)
	}
	waiting, err := k.othersHaveStops(s)
	if err != nil {
		return err
	}
	if waiting {
		return k.sys.proceed(ptContinue, s.pid, 0)
	}
	delete(k.traced, s.pid)
	return k.sys.proceed(ptDetach, s.pid, 0)
}

// othersHaveStops reports whether another thread has yet to report a stop. After
// a detach, its SIGTRAP would kill the process.
func (k *freebsdKernel) othersHaveStops(s stop) (bool, error) {
	tids, err := k.sys.threads(s.pid)
	if err != nil {
		return false, err
	}
	for _, tid := range tids {
		info, err := k.threadInfo(int(tid))
		if err != nil {
			return false, err
		}
		if int(tid) != s.tid && info.event != 0 {
			return true, nil
		}
	}
	return false, nil
}
