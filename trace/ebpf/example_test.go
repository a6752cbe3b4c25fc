package ebpf_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os/exec"

	"github.com/gokfd/gokfd/trace/ebpf"
)

// This prints the KFD calls of rocminfo that fail. It needs root.
func Example() {
	cmd := exec.Command("rocminfo")
	tracer, err := ebpf.Config{}.Start(cmd)
	if err != nil {
		log.Fatal(err)
	}
	defer tracer.Close()
	for {
		r, err := tracer.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		if r.Errno != "" {
			fmt.Println(r)
		}
	}
	if err := cmd.Wait(); err != nil {
		log.Fatal(err)
	}
}
