package main

import (
	"debug/dwarf"
	"strings"
	"testing"
)

func TestMergeRefusesToLoseWhatTheOlderKernelHas(t *testing.T) {
	sample := func() *abi {
		word := &dwarf.UintType{BasicType: dwarf.BasicType{CommonType: dwarf.CommonType{ByteSize: 4}}}
		return &abi{
			constants: []constant{{name: "KFD_FLAG", value: 1}, {name: "AMDKFD_IOC_X", value: 2, request: true}},
			structs:   []*dwarf.StructType{{StructName: "kfd_x", Field: []*dwarf.StructField{{Name: "pad", Type: word}}}},
		}
	}
	if err := sample().merge(sample()); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*abi){
		"KFD_FLAG is gone":     func(a *abi) { a.constants = a.constants[1:] },
		"struct kfd_x is gone": func(a *abi) { a.structs = nil },
		"kfd_x.pad is gone":    func(a *abi) { a.structs[0].Field[0].ByteOffset = 4 },
		"has another size":     func(a *abi) { a.constants[1].value++ },
	} {
		newer := sample()
		change(newer)
		if err := newer.merge(sample()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
