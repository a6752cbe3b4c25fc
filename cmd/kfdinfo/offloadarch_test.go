package main

import (
	"debug/elf"
	"encoding/binary"
	"path/filepath"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

// programListing returns a host program that has only a list of requirements.
func programListing(t *testing.T, list string) string {
	const names, headerSize, sectionSize, sections = "\x00.offload_arch_list\x00", 64, 64, 3
	const namesAt = headerSize + sections*sectionSize
	file, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Sections [sections]elf.Section64
	}{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1,
			Shoff: headerSize, Ehsize: headerSize, Shentsize: sectionSize, Shnum: sections, Shstrndx: 1,
		},
		[sections]elf.Section64{
			1: {Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names))},
			2: {Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: namesAt + uint64(len(names)), Size: uint64(len(list))},
		},
	})
	simtest.Must(t, err)
	return topotest.File(t, string(file)+names+list)
}

func TestOffloadArchNamesTheTargetsOfAFile(t *testing.T) {
	of := func(path string) result { return runOn(nil, "", "offload-arch", "-f", path) }
	of(programListing(t, "gfx906:xnack-\x00gfx908\x00")).want(t, 0, "^gfx906:xnack-\ngfx908\n$", "^$")
	of(programListing(t, "")).want(t, 1, "^$", "^offload-arch: .*fatbin")
	of(filepath.Join(testenv.Root(t), "examples", "raw", "saxpy.bundle")).want(t, 0, `^(gfx\S+\n)*gfx90a\n(gfx\S+\n)*$`, "^$")
}

func TestCodeNameTellsApartTheChipsOfOneTarget(t *testing.T) {
	m := topotest.Machine{Tree: topotest.New(80003, 110002, 110599)}
	m.Tree["nodes/1/name"], m.Tree["nodes/2/name"] = "polaris11\n", "ip discovery\n"
	runOn(m, "", "offload-arch", "-a", "-m").want(t, 0, "^gfx803 POLARIS11\ngfx1102 HOTPINK_BONEFISH\ngfx11563 gfx11563\n$", "^$")
}
