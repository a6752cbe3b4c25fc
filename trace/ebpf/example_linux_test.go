package ebpf_test

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/gokfd/gokfd/trace/ebpf"
)

// A process may end before it is traced. Learning that takes no privilege.
func ExampleConfig_Attach() {
	const pid = 1 << 30 // beyond any that Linux gives out
	tracer, err := ebpf.Config{}.Attach(pid)
	switch {
	case errors.Is(err, syscall.ESRCH):
		fmt.Println("no such process")
	case err != nil:
		fmt.Println(err)
	default:
		defer tracer.Close()
		fmt.Println(tracer.Next())
	}
	// Output: no such process
}
