//go:build linux

// Command gpujobs is gokfd's side of the jobs whose cost to a GPU is compared, and
// the twin of peers/jobs.c, which describes the commands:
//
//	gpujobs CODE-OBJECT GPUS
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gokfd/gokfd/bench/internal/must"
	"github.com/gokfd/gokfd/hsa"
)

const (
	items    = 1000
	steps    = 100
	maxBytes = 32 << 20
)

// A transfer is one GPU's copy to another, on a stream of its own.
type transfer struct {
	stream   *hsa.Stream
	to, from *hsa.Buffer[byte]
}

func allToAll(rt *hsa.Runtime, gpus, bytes int) (transfers []transfer) {
	for i := range gpus {
		dev := must.Get(rt.Device(i))
		from := must.Get(hsa.Alloc[byte](dev, bytes))
		for j := range gpus {
			if j != i {
				transfers = append(transfers, transfer{must.Get(dev.NewStream()), must.Get(hsa.Alloc[byte](must.Get(rt.Device(j)), bytes)), from})
			}
		}
	}
	return transfers
}

// jobs are what a process has set up.
type jobs struct {
	rt   *hsa.Runtime
	gpus int

	stream       *hsa.Stream
	kernel       *hsa.Kernel
	sequence     *hsa.Sequence
	x            *hsa.Buffer[float32]
	a, b, pinned *hsa.Buffer[byte]
	slice        []byte
	transfers    []transfer
}

func newJobs(rt *hsa.Runtime, code []byte, gpus int) *jobs {
	dev := must.Get(rt.Device(0))
	j := &jobs{
		rt: rt, gpus: gpus,
		stream:   must.Get(dev.NewStream()),
		kernel:   must.Get(must.Get(dev.Load(code)).Kernel("vec_add")),
		sequence: dev.NewSequence(),
		x:        must.Get(hsa.Alloc[float32](dev, items)),
		a:        must.Get(hsa.Alloc[byte](dev, maxBytes)),
		b:        must.Get(hsa.Alloc[byte](dev, maxBytes)),
		pinned:   must.Get(hsa.AllocHost[byte](dev, maxBytes)),
		slice:    slices.Repeat([]byte{1}, maxBytes),
	}
	for range steps {
		must.Get(j.sequence.Add(j.kernel, hsa.Cover(items, 256), j.x, j.x, j.x, int32(items)))
	}
	return j
}

// queue starts a job of so many launches or bytes.
func (j *jobs) queue(job string, size int) {
	part := func(b *hsa.Buffer[byte]) *hsa.Buffer[byte] { return must.Get(b.Slice(0, size)) }
	switch job {
	case "chain":
		for range size {
			must.Do(j.stream.Launch(j.kernel, hsa.Cover(items, 256), j.x, j.x, j.x, int32(items)))
		}
	case "replay":
		for range size / steps {
			must.Do(j.stream.Replay(j.sequence))
		}
	case "copy":
		must.Do(part(j.a).CopyFrom(j.stream, part(j.b)))
	case "pinned":
		must.Do(part(j.a).CopyFrom(j.stream, part(j.pinned)))
	case "slice":
		must.Do(part(j.a).Upload(j.stream, j.slice[:size]))
	case "peers":
		if j.transfers == nil {
			j.transfers = allToAll(j.rt, j.gpus, size)
		}
		for _, t := range j.transfers {
			must.Do(t.to.CopyFrom(t.stream, t.from))
		}
	default:
		log.Fatalf("no job %q", job)
	}
}

func (j *jobs) wait(job string) {
	if job != "peers" {
		must.Do(j.stream.Sync(context.Background()))
		return
	}
	for _, t := range j.transfers {
		must.Do(t.stream.Sync(context.Background()))
	}
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: gpujobs CODE-OBJECT GPUS")
	}
	rt := must.Get(hsa.Open())
	j := newJobs(rt, must.Get(os.ReadFile(os.Args[1])), must.Get(strconv.Atoi(os.Args[2])))
	for {
		var command, job string
		var size int
		if _, err := fmt.Scanln(&command, &job, &size); err != nil {
			break
		}
		start := time.Now()
		if command != "wait" {
			j.queue(job, size)
		}
		if command != "queue" {
			j.wait(job)
		}
		fmt.Println(time.Since(start).Nanoseconds())
	}
	must.Do(rt.Close())
}
