//go:build linux || freebsd || darwin

package sim_test

import (
	"fmt"
	"log"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// Most programs pass the driver to hsa.Open with hsa.WithDriver. This one
// makes its own calls, and forgets to undo one.
func Example() {
	d, err := sim.New("gfx1100")
	if err != nil {
		log.Fatal(err)
	}
	fd, err := d.Open(ioctl.KFDPath)
	if err != nil {
		log.Fatal(err)
	}
	if err := ioctl.Call(d, fd, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(ioctl.Call(d, fd, ioctl.AMDKFD_IOC_DESTROY_QUEUE, &ioctl.DestroyQueueArgs{QueueID: 3}))

	d.Close()
	fmt.Println(d.Violations())
	// Output:
	// ioctl DESTROY_QUEUE: invalid argument
	// [leak: signal event 1]
}
