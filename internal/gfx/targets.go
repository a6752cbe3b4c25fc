package gfx

// The generic processors.
const (
	generic9   = "gfx9-generic"
	generic94  = "gfx9-4-generic"
	generic101 = "gfx10-1-generic"
	generic103 = "gfx10-3-generic"
	generic11  = "gfx11-generic"
	generic117 = "gfx11-7-generic"
	generic12  = "gfx12-generic"
)

// The sizes of a compute unit's vector registers, in bytes.
const (
	smallVGPRFile  = 0x40000
	mediumVGPRFile = 0x60000
	largeVGPRFile  = 0x80000
)

// targets has a row for each processor, the chips in order. Those with no family are here so that
// they can be listed by name, and so that no override lets them pass as another.
var targets = [...]Target{
	{Name: "gfx700", Version: 70000, Mach: 0x22},
	{Name: "gfx701", Version: 70001, Mach: 0x23},
	{Name: "gfx702", Version: 70002, Mach: 0x24},
	{Name: "gfx703", Version: 70003, Mach: 0x25},
	{Name: "gfx704", Version: 70004, Mach: 0x26},
	{Name: "gfx705", Version: 70005, Mach: 0x3b},
	{Name: "gfx801", Version: 80001, Mach: 0x28},
	{Name: "gfx802", Version: 80002, Mach: 0x29},
	{Name: "gfx803", Version: 80003, Mach: 0x2a},
	{Name: "gfx805", Version: 80005, Mach: 0x3c},
	{Name: "gfx810", Version: 80100, Mach: 0x2b},

	{Name: "gfx900", Version: 90000, Mach: 0x2c, Generic: generic9, Family: vega, VGPRFile: smallVGPRFile, XNACK: true, PaddedSDMA: true},
	{Name: "gfx902", Version: 90002, Mach: 0x2d, Generic: generic9, Family: vega, VGPRFile: smallVGPRFile, XNACK: true, APU: true, PaddedSDMA: true},
	{Name: "gfx904", Version: 90004, Mach: 0x2e, Generic: generic9, Family: vega, VGPRFile: smallVGPRFile, XNACK: true, PaddedSDMA: true},
	{Name: "gfx906", Version: 90006, Mach: 0x2f, Generic: generic9, Family: vega, VGPRFile: smallVGPRFile, SRAMECC: true, XNACK: true, GenericNeedsECCOff: true},
	{Name: "gfx908", Version: 90008, Mach: 0x30, Family: cdna1, VGPRFile: largeVGPRFile, SRAMECC: true, XNACK: true},
	{Name: "gfx909", Version: 90009, Mach: 0x31, Generic: generic9, Family: vega, VGPRFile: smallVGPRFile, XNACK: true, APU: true, PaddedSDMA: true},
	{Name: "gfx90a", Version: 90010, Mach: 0x3f, Family: cdna2, VGPRFile: largeVGPRFile, SRAMECC: true, XNACK: true},
	{Name: "gfx90c", Version: 90012, Mach: 0x32, Generic: generic9, Family: vega, VGPRFile: smallVGPRFile, XNACK: true, APU: true, PaddedSDMA: true},

	{Name: "gfx940", Version: 90400, Mach: 0x40, Family: cdna3, VGPRFile: largeVGPRFile, SRAMECC: true, XNACK: true, Preview: true},
	{Name: "gfx941", Version: 90401, Mach: 0x4b, Family: cdna3, VGPRFile: largeVGPRFile, SRAMECC: true, XNACK: true, Preview: true},
	{Name: "gfx942", Version: 90402, Mach: 0x4c, Generic: generic94, Family: cdna3, VGPRFile: largeVGPRFile, SRAMECC: true, XNACK: true},
	{Name: "gfx950", Version: 90500, Mach: 0x4f, Generic: generic94, Family: cdna4, VGPRFile: largeVGPRFile, LargeLDS: true, SRAMECC: true, XNACK: true},

	{Name: "gfx1010", Version: 100100, Mach: 0x33, Generic: generic101, Family: rdna1, VGPRFile: smallVGPRFile, XNACK: true},
	{Name: "gfx1011", Version: 100101, Mach: 0x34, Generic: generic101, Family: rdna1, VGPRFile: smallVGPRFile, XNACK: true},
	{Name: "gfx1012", Version: 100102, Mach: 0x35, Generic: generic101, Family: rdna1, VGPRFile: smallVGPRFile, XNACK: true},
	{Name: "gfx1013", Version: 100103, Mach: 0x42, Generic: generic101, Family: rdna1, VGPRFile: smallVGPRFile, XNACK: true, APU: true, NoSDMA: true},

	{Name: "gfx1030", Version: 100300, Mach: 0x36, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile},
	{Name: "gfx1031", Version: 100301, Mach: 0x37, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile},
	{Name: "gfx1032", Version: 100302, Mach: 0x38, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile},
	{Name: "gfx1033", Version: 100303, Mach: 0x39, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile, APU: true},
	{Name: "gfx1034", Version: 100304, Mach: 0x3e, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile},
	{Name: "gfx1035", Version: 100305, Mach: 0x3d, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile, APU: true},
	{Name: "gfx1036", Version: 100306, Mach: 0x45, Generic: generic103, Family: rdna2, VGPRFile: smallVGPRFile, APU: true},

	{Name: "gfx1100", Version: 110000, Mach: 0x41, Generic: generic11, Family: rdna3, VGPRFile: mediumVGPRFile, TrapsOff: true},
	{Name: "gfx1101", Version: 110001, Mach: 0x46, Generic: generic11, Family: rdna3, VGPRFile: mediumVGPRFile, TrapsOff: true},
	{Name: "gfx1102", Version: 110002, Mach: 0x47, Generic: generic11, Family: rdna3, VGPRFile: smallVGPRFile, TrapsOff: true},
	{Name: "gfx1103", Version: 110003, Mach: 0x44, Generic: generic11, Family: rdna3, VGPRFile: smallVGPRFile, TrapsOff: true, APU: true},
	{Name: "gfx1150", Version: 110500, Mach: 0x43, Generic: generic11, Family: rdna3, VGPRFile: smallVGPRFile, APU: true},
	{Name: "gfx1151", Version: 110501, Mach: 0x4a, Generic: generic11, Family: rdna3, VGPRFile: mediumVGPRFile, OldVGPRFile: smallVGPRFile, APU: true},
	{Name: "gfx1152", Version: 110502, Mach: 0x55, Generic: generic11, Family: rdna3, VGPRFile: smallVGPRFile, APU: true},
	{Name: "gfx1153", Version: 110503, Mach: 0x58, Generic: generic11, Family: rdna3, VGPRFile: smallVGPRFile, APU: true},
	{Name: "gfx1154", Version: 110504, Mach: 0x57, Generic: generic11, Family: rdna3, VGPRFile: smallVGPRFile, APU: true, NeedsLLVM23: true},
	// These differ from gfx11-generic in floats and matrices. The trap handler uses
	// neither, and ROCr too gives them that of every gfx11.
	{Name: "gfx1170", Version: 110700, Mach: 0x5d, Generic: generic117, Family: gfx117x, VGPRFile: smallVGPRFile, APU: true, NeedsLLVM23: true},
	{Name: "gfx1171", Version: 110701, Mach: 0x5e, Generic: generic117, Family: gfx117x, VGPRFile: smallVGPRFile, APU: true, NeedsLLVM23: true},

	{Name: "gfx1200", Version: 120000, Mach: 0x48, Generic: generic12, Family: rdna4, VGPRFile: mediumVGPRFile},
	{Name: "gfx1201", Version: 120001, Mach: 0x4e, Generic: generic12, Family: rdna4, VGPRFile: mediumVGPRFile},

	{Name: "gfx1250", Version: 120500, Mach: 0x49, SRAMECC: true, XNACK: true},
	{Name: "gfx1251", Version: 120501, Mach: 0x5a, SRAMECC: true, XNACK: true},

	{Name: generic9, Mach: 0x51},
	{Name: generic94, Mach: 0x5f},
	{Name: generic101, Mach: 0x52},
	{Name: generic103, Mach: 0x53},
	{Name: generic11, Mach: 0x54},
	{Name: generic117, Mach: 0x62, NeedsLLVM23: true},
	{Name: generic12, Mach: 0x59},
}
