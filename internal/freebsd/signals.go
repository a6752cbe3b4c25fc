package freebsd

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// OwnSignalsEnv, if not empty, says that the program handles the signals that
// end it and closes its runtime itself.
const OwnSignalsEnv = "GOKFD_OWN_SIGNALS"

// releaseLimit outlasts the driver's 9 s timeout for preempting a queue.
const releaseLimit = 12 * time.Second

// fatalSignals end a Go program that does not ask for them. Of those from SIGILL
// on, Go hands over only the ones that were sent: a real fault still panics.
var fatalSignals = [...]os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGABRT,
	syscall.SIGILL, syscall.SIGTRAP, syscall.Signal(SIGEMT), syscall.SIGFPE, syscall.SIGBUS, syscall.SIGSEGV,
}

// watchSignals arranges for the first signal that would end the process to
// release everything and then take its course. A second signal does not wait.
func (b *Backend) watchSignals() {
	if os.Getenv(OwnSignalsEnv) != "" {
		return
	}
	// A flood of SIGPIPE must not crowd out another signal.
	fatal, pipes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	for _, sig := range fatalSignals {
		notifyUnlessIgnored(fatal, sig)
	}
	notifyUnlessIgnored(pipes, syscall.SIGPIPE)
	go func() {
		sig, takeCourse := awaitEnd(fatal, pipes)
		signal.Stop(fatal)
		err := b.releaseWithin(releaseLimit)
		if err != nil {
			fmt.Fprintf(os.Stderr, "gokfd: %v: GPU resources may be held until a reboot: %v\n", sig, err)
		}
		signal.Stop(pipes) // only now, as the program may have gone on writing
		takeCourse()
	}()
}

func notifyUnlessIgnored(c chan<- os.Signal, sig os.Signal) {
	if !signal.Ignored(sig) { // as under nohup
		signal.Notify(c, sig)
	}
}

// awaitEnd returns the first signal that would have ended the process, and a
// function that repeats its cause.
func awaitEnd(fatal, pipes <-chan os.Signal) (sig os.Signal, repeat func()) {
	for {
		select {
		case sig := <-fatal:
			return sig, func() { raise(sig) }
		case sig := <-pipes:
			// Go ends a program for a write to these two, and ignores the signal
			// itself, which also comes for sockets.
			for _, f := range [...]*os.File{os.Stdout, os.Stderr} {
				if hasNoReader(f) {
					return sig, func() { _, _ = f.WriteString("\n") }
				}
			}
		}
	}
}

func raise(sig os.Signal) {
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		_ = self.Signal(sig) // a process may always signal itself
	}
}

func (b *Backend) releaseWithin(limit time.Duration) error {
	done := make(chan error, 1)
	go func() { done <- b.Release() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return fmt.Errorf("the driver did not answer in %v", limit)
	}
}
