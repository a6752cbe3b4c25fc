package simpci

import (
	"sync"

	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/machine"
)

// A log makes the callbacks of a Config, one at a time.
type log struct {
	mu     sync.Mutex // is held for each
	config Config
}

// A reporter is one GPU's way to the log.
type reporter struct {
	log    *log
	prefix string
}

func (r reporter) violation(v machine.Violation) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	if report := r.log.config.OnViolation; report != nil {
		report(sim.Violation{Name: v.Name, Detail: r.prefix + v.Detail})
	}
}

func (r reporter) message(line string) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	if report := r.log.config.OnMessage; report != nil {
		report(r.prefix + line)
	}
}

// clientError reports what went wrong between QEMU and the device.
func (r reporter) clientError(err error) {
	r.violation(machine.Violation{Name: "vfio-user", Detail: err.Error()})
}
