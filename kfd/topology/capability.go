package topology

import "strconv"

// Capability is a GPU's "capability" property, whose bits kfd_sysfs.h defines.
type Capability uint32

// The capabilities that change what a runtime does.
const (
	CapSRAMECC            Capability = 1 << 26 // on-chip memory has error correction
	CapSVM                Capability = 1 << 27 // the driver supports shared virtual memory
	CapCoherentHostAccess Capability = 1 << 28 // the CPU can access VRAM coherently
	CapDebugFirmware      Capability = 1 << 29 // the firmware supports the RUNTIME_ENABLE ioctl
)

// The fields that are wider than a bit.
const (
	watchPointsShift, watchPointsMask = 8, 0xf
	doorbellShift, doorbellMask       = 12, 0x3
	revisionShift, revisionMask       = 22, 0xf
)

// WatchPoints returns how many addresses a debugger can watch.
func (c Capability) WatchPoints() int { return 1 << (c >> watchPointsShift & watchPointsMask) }

// DoorbellType returns the doorbell protocol, which is 2 from gfx9 on.
func (c Capability) DoorbellType() int { return int(c >> doorbellShift & doorbellMask) }

// ASICRevision returns the revision of the chip.
func (c Capability) ASICRevision() int { return int(c >> revisionShift & revisionMask) }

// Names returns the names of the single bits that are set.
func (c Capability) Names() []string {
	const fields = watchPointsMask<<watchPointsShift | doorbellMask<<doorbellShift | revisionMask<<revisionShift
	return bitNames(uint32(c&^fields), capabilityNames[:])
}

var capabilityNames = [...]string{
	0: "hot_pluggable", 1: "ats", 2: "shared_with_graphics", 3: "queue_size_pow2",
	4: "queue_size_32bit", 5: "queue_idle_event", 6: "va_limit", 7: "watch_points",
	14: "aql_queue_double_map", 15: "trap_debug", 16: "debug_wave_launch_trap_override",
	17: "debug_wave_launch_mode", 18: "debug_precise_memory", 20: "memory_ecc", 21: "ras_events",
	26: "sram_ecc", 27: "svm", 28: "coherent_host_access", 29: "debug_firmware",
	30: "debug_precise_alu", 31: "per_queue_reset",
}

// bitNames names each set bit, by its number if it has no name.
func bitNames(bits uint32, names []string) []string {
	set := []string{}
	for i := range 32 {
		switch {
		case bits>>i&1 == 0:
		case i < len(names) && names[i] != "":
			set = append(set, names[i])
		default:
			set = append(set, "bit_"+strconv.Itoa(i))
		}
	}
	return set
}
