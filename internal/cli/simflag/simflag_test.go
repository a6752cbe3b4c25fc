package simflag_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/cli/simflag"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

func TestRunReportsTheJobAndTheSimulator(t *testing.T) {
	m, err := simflag.Open("gfx1100", nil)
	if err != nil {
		t.Fatal(err)
	}
	err = m.Run(func(d ioctl.Driver) error {
		p, err := kfd.Open(d)
		if err != nil {
			return err
		}
		g, err := p.Acquire(p.System().GPUs[0])
		if err != nil {
			return err
		}
		if _, err := g.Alloc(1, kfd.Host); err != nil { // never freed
			return err
		}
		return io.EOF
	})
	if !errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "the simulator objects: leak") {
		t.Errorf("got %v, want the job's error and a leak", err)
	}
}
