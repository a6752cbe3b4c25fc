package pm4

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gokfd/gokfd/loader"
)

// The registers that start a run of SET_SH_REG, counted from 0x2c00. Only the
// place of COMPUTE_PGM_RSRC3 differs between families.
const (
	regStart          = 0x204 // START_X to Z, NUM_THREAD_X to Z, PIPELINESTAT_ENABLE, PERFCOUNT_ENABLE
	regProgram        = 0x20c // PGM_LO and PGM_HI
	regRsrc1          = 0x212 // and RSRC2
	regResourceLimits = 0x215
	regTmpringSize    = 0x218
	regRestart        = 0x21b // X to Z
	regUserData       = 0x240
)

// The fields of the registers.
const (
	rsrc1Privileged = 1 << 20

	rsrc2Scratch        = 1 << 0
	rsrc2UserSGPRsShift = 1
	rsrc2UserSGPRsMask  = 0x1f
	rsrc2TrapPresent    = 1 << 6
	rsrc2LDSShift       = 15
	rsrc2LDSMask        = 0x1ff

	initiatorEnable      = 1 << 0
	initiatorStartAtZero = 1 << 2
	initiatorWave32      = 1 << 15
)

// The user SGPRs that a descriptor's properties can ask for, in the order in
// which a wave gets them (LLVM's AMDGPUUsage, "Initial Kernel Execution State").
const (
	wantsScratchBuffer = 1 << iota
	wantsPacket
	wantsQueue
	wantsKernarg
	wantsDispatchID
	wantsFlatScratch
	wantsScratchSize

	maxUserSGPRs = 16
)

const (
	entryAlign       = 256
	kernargAlign     = 16
	packetAlign      = 64
	maxWorkgroupSize = 1024
	defaultLDSUnit   = 512
	ldsUnitsPerGroup = 128 // 64 KiB, or gfx950's 160
)

// A Dispatch describes a launch of a kernel on whole workgroups. The caller owns all
// the memory that it names, and keeps that mapped and unchanged until a later
// [Release] has stored its value.
type Dispatch struct {
	Kernel *loader.Kernel // of a code object for the encoder's GPU
	Image  uint64         // the address of that code object's image
	// Kernarg is the address of the arguments, including the hidden ones.
	Kernarg uint64

	Groups    [3]uint32 // workgroups, not work-items; 1 in an unused dimension
	Workgroup [3]uint16 // work-items in each; 1 in an unused dimension
	// DynamicLDS is how many bytes of LDS (local data share, CUDA's shared memory) a
	// workgroup gets beyond the kernel's static LDS.
	DynamicLDS uint32

	// Packet is the address of an aql.Dispatch that describes the same launch.
	// Only a kernel that reads its packet needs one, and the GPU does not run it.
	Packet uint64

	_ [0]func() // not comparable, so that a field of any type can be added
}

// AppendDispatch appends the commands that run a kernel and wait for its end.
// They touch no cache: put [Encoder.AppendAcquire] before each dispatch that reads
// what the host or an earlier kernel wrote. After an error, dst is as it was.
//
// The error matches [errors.ErrUnsupported] for a kernel that needs what the
// firmware gives only to an AQL queue: scratch, preloaded arguments, the queue's
// address or a dispatch id.
func (e *Encoder) AppendDispatch(dst []uint32, d Dispatch) ([]uint32, error) {
	if e.isNil() {
		return dst, errNilEncoder
	}
	if d.Kernel == nil {
		return dst, errors.New("a PM4 dispatch needs a Kernel")
	}
	userData := d.userData()
	if err := cmp.Or(checkKernel(d.Kernel, len(userData)), d.checkAddresses(), e.checkSizes(&d)); err != nil {
		return dst, fmt.Errorf("a PM4 dispatch of %s: %w", d.Kernel.Name, err)
	}
	program := d.entry() / entryAlign
	rsrc1, rsrc2 := e.resources(&d)
	initiator := uint32(initiatorEnable | initiatorStartAtZero)
	if d.Kernel.WavefrontSize == 32 {
		initiator |= initiatorWave32
	}

	// The registers and their order are those of tinygrad's exec, without scratch.
	dst = command(dst, opSetShReg, regProgram, low(program), high(program))
	dst = command(dst, opSetShReg, regRsrc1, rsrc1, rsrc2)
	if !e.target.Family.NoRsrc3 {
		dst = command(dst, opSetShReg, e.target.Family.Rsrc3Register, d.Kernel.Descriptor.Rsrc3)
	}
	dst = command(dst, opSetShReg, regTmpringSize, 0)
	dst = command(dst, opSetShReg, regRestart, 0, 0, 0)
	if len(userData) > 0 {
		dst = command(dst, opSetShReg, append([]uint32{regUserData}, userData...)...)
	}
	dst = command(dst, opSetShReg, regResourceLimits, 0)
	dst = command(dst, opSetShReg, regStart, 0, 0, 0, uint32(d.Workgroup[0]), uint32(d.Workgroup[1]), uint32(d.Workgroup[2]), 0, 0)
	dst = command(dst, opDispatchDirect, d.Groups[0], d.Groups[1], d.Groups[2], initiator)
	const partialFlush = 7 | 4<<8 // CS_PARTIAL_FLUSH, and its index
	return command(dst, opEventWrite, partialFlush), nil
}

func (d *Dispatch) entry() uint64 {
	return d.Image + d.Kernel.DescriptorOffset + uint64(d.Kernel.Descriptor.EntryOffset)
}

func (d *Dispatch) wants(input uint16) bool { return d.Kernel.Descriptor.Properties&input != 0 }

func (d *Dispatch) ldsBytes() uint64 {
	return uint64(d.Kernel.Descriptor.GroupSegmentSize) + uint64(d.DynamicLDS)
}

// userData returns the values of the user SGPRs. Compilers ask for those of
// scratch even where the code has no use for them, and they are zeros.
func (d *Dispatch) userData() (values []uint32) {
	if d.wants(wantsScratchBuffer) {
		values = append(values, 0, 0, 0, 0)
	}
	if d.wants(wantsPacket) {
		values = append(values, low(d.Packet), high(d.Packet))
	}
	if d.wants(wantsKernarg) {
		values = append(values, low(d.Kernarg), high(d.Kernarg))
	}
	if d.wants(wantsFlatScratch) {
		values = append(values, 0, 0)
	}
	if d.wants(wantsScratchSize) {
		values = append(values, 0)
	}
	return values
}

func (e *Encoder) ldsUnit() uint64 { return uint64(cmp.Or(e.target.Family.LDSUnit, defaultLDSUnit)) }

// resources adds to the descriptor's registers what the firmware adds for AQL.
func (e *Encoder) resources(d *Dispatch) (rsrc1, rsrc2 uint32) {
	rsrc1, rsrc2 = d.Kernel.Descriptor.Rsrc1, d.Kernel.Descriptor.Rsrc2
	if e.target.TrapsOff { // kfdtest's NeedCwsrWA; tinygrad does it on all of gfx11
		rsrc1 |= rsrc1Privileged
	}
	if e.target.Family.TrapPresent { // as in kfdtest
		rsrc2 |= rsrc2TrapPresent
	}
	ldsUnits := uint32((d.ldsBytes() + e.ldsUnit() - 1) / e.ldsUnit())
	rsrc2 &^= rsrc2LDSMask << rsrc2LDSShift
	return rsrc1, rsrc2 | ldsUnits<<rsrc2LDSShift
}

// checkKernel refuses a kernel that cannot run with so many user SGPRs and no more.
func checkKernel(k *loader.Kernel, userSGPRs int) error {
	needsAQL := func(what string) error {
		return fmt.Errorf("%w: the kernel %s; run it on an AQL queue", errors.ErrUnsupported, what)
	}
	d := &k.Descriptor
	switch counted := int(d.Rsrc2 >> rsrc2UserSGPRsShift & rsrc2UserSGPRsMask); {
	case d.PrivateSegmentSize != 0 || k.DynamicStack || d.Rsrc2&rsrc2Scratch != 0:
		return needsAQL("uses scratch, for a stack, an array or spilled registers")
	case d.KernargPreload != 0:
		return needsAQL("has its arguments preloaded")
	case d.Properties&wantsQueue != 0:
		return needsAQL("takes the address of its queue")
	case d.Properties&wantsDispatchID != 0:
		return needsAQL("takes a dispatch id")
	case counted < userSGPRs || counted > maxUserSGPRs:
		return fmt.Errorf("its descriptor enables %d user SGPRs and counts %d, of at most %d", userSGPRs, counted, maxUserSGPRs)
	}
	return nil
}

func (d *Dispatch) checkAddresses() error {
	valid := func(addr, align uint64) bool { return addr != 0 && addr%align == 0 && addr < addressLimit }
	argsAlign := uint64(max(d.Kernel.KernargAlign, kernargAlign))
	switch {
	case !valid(d.Image, entryAlign) || !valid(d.entry(), entryAlign):
		return fmt.Errorf("its Image is %#x, and must be a GPU address that is a multiple of %d", d.Image, entryAlign)
	case d.wants(wantsKernarg) && d.Kernel.KernargSize > 0 && !valid(d.Kernarg, argsAlign):
		return fmt.Errorf("its Kernarg is %#x, and must be a GPU address that is a multiple of %d", d.Kernarg, argsAlign)
	case d.wants(wantsPacket) && !valid(d.Packet, packetAlign):
		return fmt.Errorf("the kernel reads its AQL packet: Packet is %#x, and must be the GPU address of one, a multiple of %d", d.Packet, packetAlign)
	}
	return nil
}

// checkSizes stands in for the firmware, which checks only an AQL packet's.
func (e *Encoder) checkSizes(d *Dispatch) error {
	k, items := d.Kernel, uint64(1)
	var workgroup [3]uint32
	for i, groups := range d.Groups {
		workgroup[i] = uint32(d.Workgroup[i])
		items *= uint64(workgroup[i])
		switch limit := e.target.Family.MaxGroupsYZ; {
		case groups == 0 || workgroup[i] == 0:
			return fmt.Errorf("%v workgroups of %v work-items: an unused dimension has 1, not 0", d.Groups, d.Workgroup)
		case uint64(groups)*uint64(workgroup[i]) > math.MaxUint32:
			return fmt.Errorf("%v workgroups of %v work-items: a dimension has fewer than 2^32 work-items", d.Groups, d.Workgroup)
		case i > 0 && limit != 0 && uint64(groups) > uint64(limit):
			return fmt.Errorf("%v workgroups: %s has at most %d in y and in z", d.Groups, e.target.Name, limit)
		}
	}
	mostItems := min(cmp.Or(k.MaxWorkgroupSize, maxWorkgroupSize), maxWorkgroupSize)
	switch mostLDS := ldsUnitsPerGroup * e.ldsUnit(); {
	case items > uint64(mostItems):
		return fmt.Errorf("a workgroup of %v work-items: the kernel allows %d in all", d.Workgroup, mostItems)
	case k.RequiredWorkgroupSize != [3]uint32{} && k.RequiredWorkgroupSize != workgroup:
		return fmt.Errorf("a workgroup of %v work-items: the kernel requires %v", d.Workgroup, k.RequiredWorkgroupSize)
	case d.ldsBytes() > mostLDS:
		return fmt.Errorf("%d bytes of LDS: a workgroup on %s has at most %d", d.ldsBytes(), e.target.Name, mostLDS)
	}
	return nil
}
