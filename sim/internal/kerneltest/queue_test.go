//go:build oracle

package kerneltest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

const page = 0x1000

func TestOracleQueuesOfProfiles(t *testing.T) { eachKernel(t, checkProfiles) }

func TestOracleQueuesOfRealTopologies(t *testing.T) { eachKernel(t, checkRealTopologies) }

func checkProfiles(t *testing.T, k *kernel) {
	for _, name := range profile.Names() {
		// Without the sizes in sysfs, our own formula is what gets judged.
		for _, hideSizes := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/hideSizes=%t", name, hideSizes), func(t *testing.T) {
				m, err := profile.Build(profile.Options{Early: hideSizes, Minor: k.minor}, name)
				if err != nil {
					t.Fatal(err)
				}
				checkMachine(t, k, m)
			})
		}
	}
}

func checkRealTopologies(t *testing.T, k *kernel) {
	dir := testenv.RealTopologies(t)
	names, err := filepath.Glob(filepath.Join(dir, "*.txtar"))
	if len(names) == 0 {
		t.Fatalf("no topologies in %s (%v)", dir, err)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			snapshot, err := topology.ReadSnapshot(name)
			if err != nil {
				t.Fatal(err)
			}
			m, err := profile.Replay(snapshot.Topology(), snapshot.Host())
			if err != nil {
				t.Fatal(err)
			}
			checkMachine(t, k, m)
		})
	}
}

// checkMachine makes queues on each GPU, under the rules of k's series.
func checkMachine(t *testing.T, k *kernel, hardware *profile.Machine) {
	m, err := machine.New(machine.Config{Description: hardware, Minor: k.minor, Null: true})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	local, err := m.NewLocal(machine.Hardware)
	if err != nil {
		t.Fatal(err)
	}
	d := &witness{Driver: local, buffers: make(map[uint64]buffer), mapped: make(map[[2]uint64]bool)}
	p, err := kfd.Open(d)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()

	judged, mutated := 0, make(map[string]bool)
	for _, node := range p.System().GPUs {
		if node.Target.String() == k.lacks {
			continue
		}
		judged++
		// Whether we can dispatch to a target has no bearing on its queues.
		node.Unsupported = nil
		gpu, err := p.Acquire(node)
		if err != nil {
			t.Fatal(err)
		}
		c := &checker{t: t, kernel: k, witness: d, gpu: gpu}
		shape := fmt.Sprint(node.Target, node.ComputeUnits, node.XCCs)
		for _, kind := range []kfd.QueueType{kfd.AQL, kfd.SDMA} {
			c.checkQueue(kind, 1<<20, false)
			c.checkQueue(kind, page, !mutated[shape])
		}
		c.checkQueue(kfd.PM4, page, false)
		mutated[shape] = true
	}
	if judged == 0 {
		t.Skipf("Linux %s does not know this GPU", k.name)
	}
	t.Logf("%d GPUs, %d kinds of them mutated", judged, len(mutated))
}

// A witness notes what is mapped on each GPU, and the queues that are asked for.
type witness struct {
	ioctl.Driver
	fd      int
	buffers map[uint64]buffer  // by handle
	mapped  map[[2]uint64]bool // handle and GPU
	asked   []ioctl.CreateQueueArgs
}

func (w *witness) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if req == ioctl.AMDKFD_IOC_CREATE_QUEUE {
		w.fd, w.asked = fd, append(w.asked, *(*ioctl.CreateQueueArgs)(arg))
	}
	err := w.Driver.Ioctl(fd, req, arg)
	switch {
	case err != nil:
	case req == ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU:
		a := (*ioctl.AllocMemoryOfGPUArgs)(arg)
		w.buffers[a.Handle] = buffer{a.VAAddr, a.Size}
	case req == ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, req == ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU:
		a := (*ioctl.MapMemoryToGPUArgs)(arg)
		for _, id := range rawmem.Slice[uint32](uintptr(a.DeviceIDsArrayPtr), int(a.NDevices)) {
			w.mapped[[2]uint64{a.Handle, uint64(id)}] = req == ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU
		}
	}
	return err
}

func (w *witness) mappedOn(gpu uint32) (list []buffer) {
	for handle, b := range w.buffers {
		if w.mapped[[2]uint64{handle, uint64(gpu)}] {
			list = append(list, b)
		}
	}
	slices.SortFunc(list, func(a, b buffer) int { return cmp.Compare(a.size, b.size) })
	return list
}

type checker struct {
	t       *testing.T
	kernel  *kernel
	witness *witness
	gpu     *kfd.GPU
}

func (c *checker) judge(args ioctl.CreateQueueArgs) verdict {
	return c.kernel.judge(c.t, c.gpu.Info().Node, c.witness.mappedOn(args.GPUID), args)
}

func (c *checker) alloc(size uint64) *kfd.Memory {
	m, err := c.gpu.Alloc(int(size), kfd.Host)
	if err != nil {
		c.t.Fatal(err)
	}
	return m
}

func (c *checker) checkQueue(kind kfd.QueueType, ringSize uint64, mutate bool) {
	t, node := c.t, c.gpu.Info()
	c.witness.asked = nil
	q, err := c.gpu.NewQueue(kfd.QueueConfig{Type: kind, Ring: c.alloc(ringSize), Pointers: c.alloc(page), WriteOffset: 56, ReadOffset: 128})
	if err != nil || len(c.witness.asked) != 1 {
		t.Fatalf("%v: %d attempts: %v", node, len(c.witness.asked), err)
	}
	args := c.witness.asked[0]
	v := c.judge(args)
	if v.errno != 0 {
		t.Errorf("%v: the kernel refuses our %v queue: %+v\nit wants %+v", node, kind, args, v)
	}
	// Kernels before 2026 demand the exact size, where this one takes a larger.
	if kind != kfd.SDMA && uint64(args.CtxSaveRestoreSize) != v.cwsrSize {
		t.Errorf("%v: our save area is %#x bytes, the kernel's %#x", node, args.CtxSaveRestoreSize, v.cwsrSize)
	}
	if mutate {
		c.compareMutants(args)
	}
	if err := q.Close(); err != nil {
		t.Error(err)
	}
}

type mutation func(*ioctl.CreateQueueArgs)

// mutations returns changes to the fields that kfd_queue.c reads. They keep to
// what the checks before it let through: user addresses, and ring sizes that
// are powers of two, from 1024 up but for the metadata ring.
func (c *checker) mutations(good ioctl.CreateQueueArgs) (list []mutation) {
	// Buffers that make some of the changed sizes right again.
	c.alloc(2 * page)
	for _, b := range c.witness.mappedOn(good.GPUID) {
		if b.addr == good.CtxSaveRestoreAddress {
			step := page * uint64(c.gpu.Info().XCCs)
			for _, delta := range []uint64{step, -step} {
				other := c.alloc(b.size + delta).Addr()
				list = append(list, func(a *ioctl.CreateQueueArgs) {
					a.CtxSaveRestoreAddress = other
					a.CtxSaveRestoreSize += uint32(int64(delta) / int64(c.gpu.Info().XCCs))
				})
			}
			list = append(list, func(a *ioctl.CreateQueueArgs) { a.CtxSaveRestoreSize = uint32(b.size) })
		}
	}
	for _, field := range []func(*ioctl.CreateQueueArgs) *uint64{
		func(a *ioctl.CreateQueueArgs) *uint64 { return &a.RingBaseAddress },
		func(a *ioctl.CreateQueueArgs) *uint64 { return &a.WritePointerAddress },
		func(a *ioctl.CreateQueueArgs) *uint64 { return &a.ReadPointerAddress },
		func(a *ioctl.CreateQueueArgs) *uint64 { return &a.EOPBufferAddress },
		func(a *ioctl.CreateQueueArgs) *uint64 { return &a.CtxSaveRestoreAddress },
	} {
		own := *field(&good)
		places := []uint64{0, own + 256, own + page, own - min(own, page)}
		for _, b := range c.witness.mappedOn(good.GPUID) {
			places = append(places, b.addr)
		}
		for _, addr := range places {
			list = append(list, func(a *ioctl.CreateQueueArgs) { *field(a) = addr })
		}
	}
	for _, size := range []uint32{1024, 2048, 2 * page, 1 << 20, 1 << 31} {
		list = append(list, func(a *ioctl.CreateQueueArgs) { a.RingSize = size })
	}
	long := c.alloc(2 * page).Addr()
	for _, size := range []uint32{1, 2048, page, 2 * page, 1 << 31} {
		list = append(list,
			func(a *ioctl.CreateQueueArgs) { *a.MetadataRingSize() = size },
			func(a *ioctl.CreateQueueArgs) { *a.MetadataRingSize(), a.RingBaseAddress = size, long })
	}
	for _, size := range []uint64{0, page - 1, page, page + 1, 2 * page, 1<<32 | page} {
		list = append(list, func(a *ioctl.CreateQueueArgs) { a.EOPBufferSize = size })
	}
	for _, delta := range []int32{-page, -1, 1, 64, page} {
		list = append(list,
			func(a *ioctl.CreateQueueArgs) { a.CtxSaveRestoreSize += uint32(delta) },
			func(a *ioctl.CreateQueueArgs) { a.CtlStackSize += uint32(delta) })
	}
	for kind := range uint32(ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL + 1) {
		list = append(list, func(a *ioctl.CreateQueueArgs) { a.QueueType = kind })
	}
	return list
}

// compareMutants puts each mutation, then random pairs, to both judges.
func (c *checker) compareMutants(good ioctl.CreateQueueArgs) {
	const pairs = 300
	list := c.mutations(good)
	random := rand.New(rand.NewPCG(1, uint64(good.GPUID)))
	for n := len(list); len(list) < n+pairs; {
		first, second := list[random.IntN(n)], list[random.IntN(n)]
		list = append(list, func(a *ioctl.CreateQueueArgs) { first(a); second(a) })
	}
	d, fd, accepted := c.witness.Driver, c.witness.fd, 0
	for _, mutate := range list {
		args := good
		mutate(&args)
		want, sent := c.judge(args).errno, args
		err := ioctl.Call(d, fd, ioctl.AMDKFD_IOC_CREATE_QUEUE, &sent)
		if (want == 0) != (err == nil) || err != nil && !errors.Is(err, want) {
			c.t.Fatalf("%v: the kernel answers errno %d, the simulator %v\nours:   %+x\nmutant: %+x\nmapped: %x",
				c.gpu.Info(), want, err, good, args, c.witness.mappedOn(good.GPUID))
		}
		if err == nil {
			accepted++
			if err := ioctl.Call(d, fd, ioctl.AMDKFD_IOC_DESTROY_QUEUE, &ioctl.DestroyQueueArgs{QueueID: sent.QueueID}); err != nil {
				c.t.Fatal(err)
			}
		}
	}
	if accepted == 0 || accepted == len(list) {
		c.t.Errorf("%d of %d mutants were accepted, so they test nothing", accepted, len(list))
	}
	c.t.Logf("%v: %d mutants, %d accepted", c.gpu.Info(), len(list), accepted)
}
