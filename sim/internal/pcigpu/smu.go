package pcigpu

// The messages of SMU 13.0.4 that do something.
const (
	smuTableHigh = 0x0d // SetDriverDramAddrHigh
	smuTableLow  = 0x0e // SetDriverDramAddrLow
	smuGetTable  = 0x0f // TransferTableSmu2Dram
	smuReset     = 0x11 // in mode 2
)

// smuSettings has the messages of SMU 13.0.4 that change nothing here, since the
// device has no clocks and no power to manage. Their answers are their arguments.
var smuSettings = map[uint32]string{
	0x01: "TestMessage",
	0x02: "GetPmfwVersion",
	0x03: "GetDriverIfVersion",
	0x06: "PowerDownVcn",
	0x07: "PowerUpVcn",
	0x0c: "PrepareMp1ForUnload",
	0x10: "TransferTableDram2Smu",
	0x12: "GetEnabledSmuFeatures",
	0x16: "EnableGfxImu",
	0x17: "GetGfxclkFrequency",
	0x18: "GetFclkFrequency",
	0x19: "AllowGfxOff",
	0x1a: "DisallowGfxOff",
	0x1b: "SetSoftMaxGfxClk",
	0x1c: "SetHardMinGfxClk",
	0x21: "PowerDownJpeg",
	0x22: "PowerUpJpeg",
}

// serveSMU takes a message for the power controller, whose answer is always OK.
func (d *Device) serveSMU(message uint32) {
	const toArgument = 0x10 // from MP1_SMN_C2PMSG_66 to _82
	argument := d.registers.values[d.chip.SMUMessage+toArgument]
	name, isSetting := smuSettings[message]
	switch {
	case message == smuTableHigh:
		d.smuTable = join(uint32(d.smuTable), argument)
	case message == smuTableLow:
		d.smuTable = join(argument, uint32(d.smuTable>>32))
	case message == smuGetTable:
		d.log.failed("TransferTableSmu2Dram", d.writeSMUTable(uint16(argument)))
	case isSetting:
		d.log.trace(tracePackets, "SMU %s", name)
	case message == smuReset:
		d.log.trace(0, "the driver resets the GPU")
		d.haltScheduler()
	default:
		d.log.unmodelled("the SMU message %#x, which did nothing", message)
	}
}

// writeSMUTable gives the driver the table of metrics, with figures that are made
// up and a load of 0. It leaves the other tables empty.
func (d *Device) writeSMUTable(table uint16) error {
	const metricsTable = 7 // TABLE_SMU_METRICS
	d.log.trace(tracePackets, "SMU TransferTableSmu2Dram %d", table)
	if table != metricsTable {
		return nil
	}
	metrics := [...]uint16{ // SmuMetrics_t
		0:  600,   // GfxclkFrequency, in MHz
		4:  900,   // MemclkFrequency
		40: 3700,  // GfxTemperature, in hundredths of a degree
		41: 4400,  // SocTemperature, which the driver calls the junction's
		43: 23000, // CurrentSocketPower, in mW
		68: 23000, // AverageSocketPower
		69: 0,     // to fill the last dword
	}
	var packed dwords
	for i := 0; i < len(metrics); i += 2 {
		packed = append(packed, uint32(metrics[i])|uint32(metrics[i+1])<<16)
	}
	return d.memory.kernel().storeDwords(d.smuTable, packed)
}
