package simpci

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// The opcodes of ACPI's machine language.
const (
	amlZero          = "\x00"
	amlOne           = "\x01"
	amlName          = "\x08"
	amlScope         = "\x10"
	amlPackage       = "\x12"
	amlMethod        = "\x14"
	amlThreeNames    = "\x2f\x03"
	amlPowerResource = "\x5b\x84"
	amlStore         = "\x70"
	amlReturn        = "\xa4"
)

// powerTable returns an SSDT that gives the ports of some GPUs a power resource.
// It switches nothing, but amdgpu then suspends a GPU that is idle.
func powerTable(gpus int) []byte {
	const (
		resource, state = "PG00", "STAT"
		levelAndOrder   = "\x00\x00\x00"
	)
	var code strings.Builder
	for i := range gpus {
		port := fmt.Sprintf(`\%s_SB_PCI0S%02X_`, amlThreeNames, (firstSlot+i)<<3) // as QEMU names it
		power := amlBlock(amlPowerResource, resource, levelAndOrder,
			amlName+state+amlOne,
			amlFunction("_STA", amlReturn+state),
			amlFunction("_ON_", amlStore+amlOne+state),
			amlFunction("_OFF", amlStore+amlZero+state))
		list := amlBlock(amlPackage, "\x01", resource)
		code.WriteString(amlBlock(amlScope, port, power, amlName+"_PR0"+list, amlName+"_PR3"+list))
	}
	return acpiTable("SSDT", code.String())
}

// amlFunction returns a method that has no arguments.
func amlFunction(name, code string) string { return amlBlock(amlMethod, name, "\x00", code) }

// amlBlock returns an operation with its length, which always takes two bytes here.
func amlBlock(opcode string, parts ...string) string {
	const oneMoreByte = 0x40
	body := strings.Join(parts, "")
	length := 2 + len(body)
	return opcode + string([]byte{oneMoreByte | byte(length%16), byte(length / 16)}) + body
}

func acpiTable(signature, code string) []byte {
	const headerSize, checksumAt, revision = 36, 9, 2
	table := binary.LittleEndian.AppendUint32([]byte(signature), uint32(headerSize+len(code)))
	table = append(table, revision, 0)
	table = append(table, "GOKFD "+"GPUPOWER"...) // who made it, and its name
	table = append(table, make([]byte, headerSize-len(table))...)
	table = append(table, code...)
	var sum byte
	for _, b := range table {
		sum += b
	}
	table[checksumAt] = -sum
	return table
}
