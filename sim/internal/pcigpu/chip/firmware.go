package chip

// A stand-in for a firmware file has a header, and zeros where its code would
// be. The versions show in the topology, and decide what KFD offers.
const (
	firmwareSize = 512
	codeOffset   = 256
	dataOffset   = 384
	partSize     = 128 // of code and data, where a file has both
)

type firmware struct {
	name            string
	format, version uint32
	rest            []uint32 // of the header, after what all formats have
	codeVersion     uint32   // which the MES has inside its code
}

func plainFirmware(name string, format, version, features uint32) firmware {
	return firmware{name: name, format: format, version: version, rest: []uint32{features}}
}

// rs64Firmware is for a command processor of the RS64 kind, which its format implies.
func rs64Firmware(name string, version, features uint32) firmware {
	return firmware{name: name, format: 2, version: version, rest: []uint32{features, partSize, codeOffset, partSize, dataOffset}}
}

func sdmaFirmware(name string, version, features uint32) firmware {
	return firmware{name: name, format: 2, version: version, rest: []uint32{features, partSize, 0, 0, dataOffset, partSize}}
}

func mesFirmware(name string) firmware {
	rest := []uint32{1, partSize, codeOffset, 1, partSize, dataOffset}
	return firmware{name: name, format: 1, version: 1, rest: rest, codeVersion: mesVersion}
}

// Firmware returns the files that the driver asks for, by their paths under /lib/firmware.
func (c *Chip) Firmware() map[string][]byte {
	files := make(map[string][]byte)
	for _, f := range c.firmware {
		files["amdgpu/"+f.name+".bin"] = f.file()
	}
	return files
}

func (f firmware) file() []byte {
	const codeVersionAt = codeOffset + 96
	common := struct{ Size, HeaderSize, Format, BlockVersion, Version, CodeSize, CodeOffset, CRC uint32 }{
		Size:       firmwareSize,
		HeaderSize: codeOffset,
		Format:     f.format,
		Version:    f.version,
		CodeSize:   firmwareSize - codeOffset,
		CodeOffset: codeOffset,
	}
	b := make([]byte, firmwareSize)
	copy(b, pack(common, f.rest))
	le.PutUint32(b[codeVersionAt:], f.codeVersion)
	return b
}
