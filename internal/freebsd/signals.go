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

// watchSignals arranges for the first SIGINT, SIGTERM or SIGHUP to release
// everything and then take its course. A second signal does not wait.
func (b *Backend) watchSignals() {
	if os.Getenv(OwnSignalsEnv) != "" {
		return
	}
	caught := make(chan os.Signal, 1)
	for _, sig := range [...]os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(caught, sig)
		}
	}
	go func() {
		sig := <-caught
		signal.Stop(caught)
		done := make(chan error, 1)
		go func() { done <- b.Release() }()
		var err error
		select {
		case err = <-done:
		case <-time.After(releaseLimit):
			err = fmt.Errorf("the driver did not answer in %v", releaseLimit)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "gokfd: %v: GPU resources may be held until a reboot: %v\n", sig, err)
		}
		if self, err := os.FindProcess(os.Getpid()); err == nil {
			_ = self.Signal(sig) // a process may always signal itself
		}
	}()
}
