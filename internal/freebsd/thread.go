package freebsd

import (
	"runtime"
	"sync"
)

// A thread is the one OS thread from which KFD is opened and called.
//
// linuxkpi makes every thread its own group leader, and KFD answers EBADF to
// all but the first opener. The thread therefore starts on first use and lasts
// as long as the process.
type thread struct {
	start   func()
	jobs    chan job
	stopped chan struct{}
	stop    func()
}

type job struct {
	run  func() Errno
	done chan Errno
}

// newThread returns a thread that calls prepare before its first job.
func newThread(prepare func()) *thread {
	t := &thread{jobs: make(chan job), stopped: make(chan struct{})}
	t.start = sync.OnceFunc(func() { go t.serve(prepare) })
	t.stop = sync.OnceFunc(func() { close(t.stopped) })
	return t
}

func (t *thread) serve(prepare func()) {
	runtime.LockOSThread() // never undone
	prepare()
	for {
		select {
		case j := <-t.jobs:
			j.done <- j.run()
		case <-t.stopped:
			return
		}
	}
}

// do runs f on the thread. Callers are served in order of arrival.
func (t *thread) do(f func() Errno) Errno {
	t.start()
	j := job{f, make(chan Errno, 1)}
	select {
	case t.jobs <- j:
		return <-j.done
	case <-t.stopped:
		return EBADF
	}
}
