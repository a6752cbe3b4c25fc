package machine

import (
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// drmIoctl answers what libdrm and a runtime ask of a render node.
func (p *Process) drmIoctl(g *gpu, req ioctl.Request, arg []byte) error {
	switch known, _ := req.Canonical(); known {
	case ioctl.DRM_IOCTL_GET_CLIENT:
		return nil
	case ioctl.DRM_IOCTL_VERSION:
		var a ioctl.DRMVersion
		copy(bytesOf(&a), arg)
		err := p.drmVersion(&a)
		copy(arg, bytesOf(&a))
		return err
	case ioctl.DRM_IOCTL_AMDGPU_INFO:
		var a ioctl.DRMAMDGPUInfo
		copy(bytesOf(&a), arg)
		answer := p.m.drmInfo(g, &a)
		if answer == nil || a.ReturnPointer == 0 || a.ReturnSize == 0 {
			return syscall.EINVAL
		}
		return p.copyOut(a.ReturnPointer, answer[:min(len(answer), int(a.ReturnSize))])
	}
	if uint8(req>>8) != 'd' {
		return syscall.ENOTTY
	}
	return syscall.EINVAL
}

func (p *Process) drmVersion(a *ioctl.DRMVersion) error {
	a.VersionMajor, a.VersionMinor, a.VersionPatchlevel = 3, 59, 0
	for _, field := range []struct {
		text   string
		addr   uint64
		length *uint64
	}{{"amdgpu", a.Name, &a.NameLen}, {"0", a.Date, &a.DateLen}, {"AMD GPU", a.Desc, &a.DescLen}} {
		n := min(*field.length, uint64(len(field.text)))
		*field.length = uint64(len(field.text))
		if field.addr != 0 {
			if err := p.copyOut(field.addr, []byte(field.text[:n])); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Machine) drmInfo(g *gpu, a *ioctl.DRMAMDGPUInfo) []byte {
	switch a.Query {
	case ioctl.AMDGPU_INFO_ACCEL_WORKING:
		return le.AppendUint32(nil, 1)
	case ioctl.AMDGPU_INFO_READ_MMR_REG:
		const maxRegisters = 128
		return make([]byte, 4*maxRegisters)
	case ioctl.AMDGPU_INFO_MEMORY:
		heap := func(size, used uint64) ioctl.DRMAMDGPUHeapInfo {
			return ioctl.DRMAMDGPUHeapInfo{TotalHeapSize: size, UsableHeapSize: size, HeapUsage: used, MaxAllocation: size / 4 * 3}
		}
		info := ioctl.DRMAMDGPUMemoryInfo{VRAM: heap(g.VRAM, g.vramUsed), GTT: heap(m.gttLimit(), m.count.GTTBytes)}
		info.CPUAccessibleVRAM = info.VRAM
		if g.SmallBAR {
			info.CPUAccessibleVRAM = heap(256<<20, 0)
		}
		return bytesOf(&info)
	case ioctl.AMDGPU_INFO_DEV_INFO:
		p := g.Properties
		info := ioctl.DRMAMDGPUInfoDevice{
			DeviceID:                 uint32(p["device_id"]),
			Family:                   g.Family,
			ChipRev:                  g.ChipRevision,
			ExternalRev:              g.ExternalRevision,
			PCIRev:                   g.PCIRevision,
			NumShaderEngines:         uint32(g.engines / g.xccs),
			NumShaderArraysPerEngine: uint32(p["simd_arrays_per_engine"]),
			NumCUPerSh:               uint32(p["cu_per_simd_array"]),
			CUActiveNumber:           uint32(g.cus),
			WaveFrontSize:            uint32(p["wave_front_size"]),
			GPUCounterFreq:           g.ClockKHz,
			MaxEngineClock:           p["max_engine_clk_fcompute"] * 1000,
			VirtualAddressOffset:     gpuvmBase,
			VirtualAddressMax:        gpuvmEnd,
			VirtualAddressAlignment:  uint32(cpuPage),
			GartPageSize:             uint32(cpuPage),
			PteFragmentSize:          2 << 20,
		}
		if g.APU {
			info.IDsFlags = ioctl.AMDGPU_IDS_FLAGS_FUSION
		}
		return bytesOf(&info)
	}
	return nil
}
