package pcigpu

// smuReset is the message that resets the GPU, in mode 2.
const smuReset = 0x11

// smuSettings has the messages of SMU 13.0.4 that change nothing here, since the
// device has no clocks and no power to manage. Their answers are their arguments.
var smuSettings = map[uint32]string{
	0x01: "TestMessage",
	0x02: "GetPmfwVersion",
	0x03: "GetDriverIfVersion",
	0x06: "PowerDownVcn",
	0x07: "PowerUpVcn",
	0x0c: "PrepareMp1ForUnload",
	0x0d: "SetDriverDramAddrHigh",
	0x0e: "SetDriverDramAddrLow",
	0x0f: "TransferTableSmu2Dram",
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
	name, isSetting := smuSettings[message]
	switch {
	case isSetting:
		d.log.trace(tracePackets, "SMU %s", name)
	case message == smuReset:
		d.log.trace(0, "the driver resets the GPU")
		d.haltScheduler()
	default:
		d.log.unmodelled("the SMU message %#x, which did nothing", message)
	}
}
