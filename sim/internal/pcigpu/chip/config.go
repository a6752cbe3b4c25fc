package chip

// ConfigSize is the size of PCI Express's configuration space.
const ConfigSize = 4096

// Offsets in configuration space.
const (
	ConfigCommand = 0x04
	ConfigBAR0    = 0x10

	configExpress        = 0x64
	ConfigDeviceControl  = configExpress + 0x08
	ConfigDeviceControl2 = configExpress + 0x28
	configMSI            = 0xa0
)

// Config returns the configuration space at power-on. QEMU adds what the BARs
// and MSI do.
func (c *Chip) Config() []byte {
	const (
		vendorAMD       = 0x1002
		hasCapabilities = 0x0010
		otherDisplay    = 0x038000
		prefetchable64  = 0xc
	)
	b := make([]byte, ConfigSize)
	for offset, value := range map[int]uint32{
		0x00:          uint32(c.deviceID)<<16 | vendorAMD,
		ConfigCommand: hasCapabilities << 16,
		0x08:          otherDisplay<<8 | uint32(c.revision),
		ConfigBAR0:    prefetchable64,
		0x18:          prefetchable64,
		0x2c:          0x0c34<<16 | vendorAMD, // the subsystem
		0x34:          configExpress,          // the first capability

		configExpress:        2<<16 | configMSI<<8 | 0x10, // an endpoint, version 2
		configExpress + 0x04: 1<<28 | 0x8fa1,              // DEVCAP, with a reset of the function
		configExpress + 0x0c: 16<<4 | 4,                   // LNKCAP: 16 lanes at 16 GT/s
		configExpress + 0x10: 0x1104 << 16,                // LNKSTA: the same
		configExpress + 0x24: 0x180,                       // DEVCAP2: completes atomics
		ConfigDeviceControl2: 0x40,                        // and requests them
		configExpress + 0x2c: 0x1e,                        // LNKCAP2: the speeds

		configMSI: 0x80<<16 | 0x05, // 64-bit addresses, one vector
	} {
		le.PutUint32(b[offset:], value)
	}
	return b
}
