package check

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The probes here make the calls that ROCr and HIP make as they start, with the
// arguments that ROCm 6.3.3 gives them under kfdsim.

// callKFD issues a request for a rig that has acquired its GPU.
func callKFD[T any](r *rig, req ioctl.Request, args *T) error {
	return ioctl.Call(r.driver, r.gpu.Process().FD(), req, args)
}

// probeMemoryEvent also destroys its events, which finds them by their ids.
func probeMemoryEvent(r *rig) error {
	fd, err := r.open(ioctl.KFDPath)
	if err != nil {
		return err
	}
	for _, kind := range []uint32{ioctl.KFD_IOC_EVENT_MEMORY, ioctl.KFD_IOC_EVENT_HW_EXCEPTION} {
		event := ioctl.CreateEventArgs{EventType: kind}
		if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_CREATE_EVENT, &event); err != nil {
			return err
		}
		if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_DESTROY_EVENT, &ioctl.DestroyEventArgs{EventID: event.EventID}); err != nil {
			return err
		}
	}
	return nil
}

// probeRuntimeEnable leaves the first call to package kfd, which knows when it is safe.
func probeRuntimeEnable(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	if !r.gpu.Process().ReportsTraps() {
		spots := slices.DeleteFunc(r.gpu.BlindSpots(kfd.PM4), func(s string) bool { return !strings.Contains(s, "trap") })
		// Only the cause holds for every queue: a trap handler may still tell an AQL queue.
		_, cause, _ := strings.Cut(strings.Join(spots, "; "), ", because ")
		return skip("ROCr does without it too: the driver passes no trap on, because " + cmp.Or(cause, "it reports no faults"))
	}
	if err := callKFD(r, ioctl.AMDKFD_IOC_RUNTIME_ENABLE, new(ioctl.RuntimeEnableArgs)); err != nil {
		return fmt.Errorf("disable: %w", err)
	}
	return callKFD(r, ioctl.AMDKFD_IOC_RUNTIME_ENABLE, &ioctl.RuntimeEnableArgs{ModeMask: ioctl.KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK})
}

// probeTrapHandler installs a handler that never runs, since there is no queue.
func probeTrapHandler(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	return r.gpu.SetTrapHandler(make([]byte, 256))
}

// probeWaitThread sleeps on a second thread, as ROCr does for as long as it runs.
// It tries three times, since nothing says when the sleeper has reached the driver.
func probeWaitThread(r *rig) error {
	// FreeBSD's backend cuts a wait into seconds, between which a call that is held up gets in.
	const heldUp = 900 * time.Millisecond
	if err := r.acquire(); err != nil {
		return err
	}
	e, err := r.newEvent()
	if err != nil {
		return err
	}
	slow := 0
	for range 3 {
		took, err := r.wakeSleeper(e)
		if err != nil {
			return err
		}
		if took > heldUp {
			slow++
		}
		if slow > 1 {
			return fmt.Errorf("SET_EVENT was held up for %v by a wait on a second thread", took.Round(time.Millisecond))
		}
	}
	return nil
}

// wakeSleeper sets an event on which another thread waits, and returns how long that call took.
func (r *rig) wakeSleeper(e *kfd.Event) (time.Duration, error) {
	const asleepAfter = 5 * time.Millisecond
	starting, woke := make(chan struct{}), make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		close(starting)
		woken, err := e.Wait(r.queueConfig().StartTimeout)
		if err == nil && !woken {
			err = errors.New("its wait timed out, although the first thread had called SET_EVENT meanwhile")
		}
		woke <- err
	}()
	<-starting
	time.Sleep(asleepAfter)
	start := time.Now()
	setErr := e.Set()
	took := time.Since(start)
	if err := <-woke; err != nil {
		return took, errors.Join(fmt.Errorf("on a second thread: %w", err), setErr)
	}
	return took, setErr
}

func (r *rig) openRender() (fd int, err error) {
	gpu, err := r.node()
	if err != nil {
		return -1, err
	}
	return r.open(gpu.RenderNode())
}

// probeDRMClient asks what libdrm asks of a node that it does not know for a render node.
func probeDRMClient(r *rig) error {
	fd, err := r.openRender()
	if err != nil {
		return err
	}
	err = ioctl.Call(r.driver, fd, ioctl.DRM_IOCTL_GET_CLIENT, new(ioctl.DRMClient))
	if errors.Is(err, syscall.EACCES) {
		r.note = "refused, as on any real render node"
		return nil
	}
	return err
}

// queryDRM issues AMDGPU_INFO. detail is the union in its argument.
func queryDRM[T any](r *rig, fd int, query uint32, detail [2]uint64) (*T, error) {
	answer := new(T)
	args := ioctl.DRMAMDGPUInfo{ReturnPointer: pin(r, answer), ReturnSize: uint32(unsafe.Sizeof(*answer)), Query: query, Union: detail}
	return answer, ioctl.Call(r.driver, fd, ioctl.DRM_IOCTL_AMDGPU_INFO, &args)
}

func probeDRMInfo(r *rig) error {
	// One register, GB_ADDR_CONFIG, of any instance.
	addressConfig := [2]uint64{1<<32 | 0x263e, 0xffffffff}
	fd, err := r.openRender()
	if err != nil {
		return err
	}
	working, err := queryDRM[uint32](r, fd, ioctl.AMDGPU_INFO_ACCEL_WORKING, [2]uint64{})
	if err != nil {
		return err
	}
	if *working == 0 {
		return errors.New("ACCEL_WORKING says that the GPU does not work")
	}
	device, err := queryDRM[ioctl.DRMAMDGPUInfoDevice](r, fd, ioctl.AMDGPU_INFO_DEV_INFO, [2]uint64{})
	if err != nil {
		return err
	}
	if device.Family == 0 || device.GPUCounterFreq == 0 {
		return fmt.Errorf("DEV_INFO gives the family %d and a clock of %d kHz", device.Family, device.GPUCounterFreq)
	}
	r.notef("device %#04x, family %d", device.DeviceID, device.Family)
	_, err = queryDRM[uint32](r, fd, ioctl.AMDGPU_INFO_READ_MMR_REG, addressConfig)
	return err
}

func probeXNACK(r *rig) error {
	fd, err := r.open(ioctl.KFDPath)
	if err != nil {
		return err
	}
	query := ioctl.SetXnackModeArgs{XnackEnabled: -1}
	err = ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_SET_XNACK_MODE, &query)
	switch {
	case errors.Is(err, syscall.EPERM):
		r.note = "off, since the kernel has no SVM"
	case err != nil:
		return err
	case query.XnackEnabled < 0:
		return errors.New("the query succeeded and gave no mode")
	case query.XnackEnabled == 0:
		r.note = "off"
	default:
		r.note = "on"
	}
	return nil
}

// registerFlags are ROCr's for pages of registers.
const registerFlags = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_COHERENT

func probeMMIO(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	_, err := r.gpu.AllocFlags(1, registerFlags|ioctl.KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP)
	if errors.Is(err, syscall.ENOMEM) {
		return skip("the GPU has no such page, as under SR-IOV or with pages above 4 KiB")
	}
	return err
}

// probeDoorbellMemory makes a queue first, as ROCr does.
func probeDoorbellMemory(r *rig) error {
	const size = 8192
	if _, err := r.newQueue(); err != nil {
		return err
	}
	if os.Getpagesize() > size {
		return skip("a page is larger than the doorbells")
	}
	_, err := r.gpu.AllocFlags(size, registerFlags|ioctl.KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL)
	return err
}

func probeScratchBase(r *rig) error {
	const unitShift = 16
	if err := r.acquire(); err != nil {
		return err
	}
	m, err := r.gpu.Alloc(2<<unitShift, kfd.Scratch)
	if err != nil {
		return err
	}
	args := ioctl.SetScratchBackingVAArgs{VAAddr: m.Addr()>>unitShift + 1, GPUID: r.gpu.Info().GPUID}
	return callKFD(r, ioctl.AMDKFD_IOC_SET_SCRATCH_BACKING_VA, &args)
}

func probeTileConfig(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	tiles, macroTiles := new([32]uint32), new([16]uint32)
	return callKFD(r, ioctl.AMDKFD_IOC_GET_TILE_CONFIG, &ioctl.GetTileConfigArgs{
		TileConfigPtr: pin(r, tiles), NumTileConfigs: uint32(len(tiles)),
		MacroTileConfigPtr: pin(r, macroTiles), NumMacroTileConfigs: uint32(len(macroTiles)),
		GPUID: r.gpu.Info().GPUID,
	})
}

// availableMemory is KFD's own figure, which leaves out what graphics clients hold.
func (r *rig) availableMemory() (uint64, error) {
	args := ioctl.GetAvailableMemoryArgs{GPUID: r.gpu.Info().GPUID}
	err := callKFD(r, ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, &args)
	return args.Available, err
}

func probeAvailableMemory(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	available, err := r.availableMemory()
	if err == nil && available == 0 {
		return errors.New("the call succeeded and says that no memory is left")
	}
	r.notef("%d MiB", available>>20)
	return err
}

// probeVM does without fault reports, whose calls have probes of their own.
func probeVM(r *rig) error {
	d, err := ioctl.WithFeatures(r.driver, (r.features &^ feature.Faults).String())
	if err != nil {
		return err
	}
	return r.acquireOn(d)
}

// probeManyEvents goes beyond the 256 slots with which KFD starts an event page.
// HIP takes 64 events for each stream.
func probeManyEvents(r *rig) error {
	const n = 300
	if err := r.acquire(); err != nil {
		return err
	}
	entries := make([]ioctl.EventData, n)
	var last *kfd.Event
	for i := range entries {
		var err error
		if last, err = r.gpu.NewEvent(); err != nil {
			return fmt.Errorf("event %d: %w", i+1, err)
		}
		entries[i].EventID = last.ID()
	}
	anyIsSet := func() (bool, error) {
		args := ioctl.WaitEventsArgs{EventsPtr: pin(r, &entries[0]), NumEvents: n}
		err := callKFD(r, ioctl.AMDKFD_IOC_WAIT_EVENTS, &args)
		return args.WaitResult == ioctl.KFD_IOC_WAIT_RESULT_COMPLETE, err
	}
	early, err := anyIsSet()
	if err != nil {
		return err
	}
	if err := last.Set(); err != nil {
		return err
	}
	late, err := anyIsSet()
	if err == nil && (early || !late) {
		return fmt.Errorf("a wait for any of %d events gave %v before the last was set, and %v after", n, early, late)
	}
	return err
}
