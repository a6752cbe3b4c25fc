package capture

var oldCalls map[int32]Call
