package mmio

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"
)

func TestStoresAndLoads(t *testing.T) {
	var from, to [3][16]uint32
	for i := range 32 {
		from[i/16][i%16] = 0x80000000 + uint32(i)
	}
	from[2][0] = 1
	if CopyPackets(unsafe.Pointer(&to), unsafe.Pointer(&from), 2); to != [3][16]uint32{from[0], from[1]} {
		t.Errorf("CopyPackets gave %#x", to)
	}
	var bytes [3]byte
	if ReadBack(&bytes[1], 0x81); bytes != [3]byte{0, 0x81, 0} {
		t.Errorf("ReadBack gave %#x", bytes)
	}
	var half [2]uint32
	var words [3]uint64
	Store32(&half[0], 0x80000001)
	Store64(&words[0], 1<<63|2)
	Ring(&words[1], 1<<40, &words[2], 1<<40-1)
	if half != [2]uint32{0x80000001} || words != [3]uint64{1<<63 | 2, 1 << 40, 1<<40 - 1} || Load64(&words[0]) != words[0] {
		t.Errorf("%#x, %#x", half, words)
	}
}

// No simulator can see a missing fence or a locked store, so this reads the
// assembler's listing. Loads of arguments, prefetches and the upkeep of loops are left out.
func TestInstructions(t *testing.T) {
	instruction := regexp.MustCompile(`\(\S+\.s:\d+\)\s+(.*)`)
	for arch, want := range map[string][]string{
		"amd64": {
			"Store32: MOVL BX, (AX);",
			"Store64: MOVQ BX, (AX);",
			"ring: MOVQ BX, (AX); SFENCE; JMP mmio.storeDoorbell(SB);",
			"storeDoorbell: MOVQ DX, (CX);",
			"lostDoorbell:",
			"Load64: MOVQ (AX), AX;",
			"CopyPackets: MOVL (SI), AX; MOVUPS X0, 4(DI); MOVUPS X1, 16(DI); MOVUPS X2, 32(DI); MOVUPS X3, 48(DI); MOVL AX, (DI);",
			"PrefetchAhead: XORL CX, CX;",
			"ReadBack: SFENCE; MOVB BL, (AX); MFENCE; MOVB (AX), BL;",
		},
		"arm64": {
			"Store32: DMB $2; MOVW R1, (R0);",
			"Store64: DMB $2; MOVD R1, (R0);",
			"ring: MOVD $1, R4; DMB $2; MOVD R1, (R0); DSB $14; JMP mmio.storeDoorbell(SB);",
			"storeDoorbell: MOVD R3, (R2);",
			"lostDoorbell:",
			"Load64: MOVD (R0), R0; DMB $1;",
			"CopyPackets: MOVW R4, 4(R0); MOVD R5, 8(R0); STP (R6, R7), 16(R0); STP (R8, R9), 32(R0); STP (R10, R11), 48(R0); DMB $2; MOVW R3, (R0);",
			"ReadBack: DSB $14; MOVB R1, (R0); DSB $15; MOVBU (R0), R1; DSB $15;",
		},
	} {
		root, err := exec.Command("go", "env", "GOROOT").Output()
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("go", "tool", "asm", "-S", "-p", "mmio", "-I", filepath.Join(strings.TrimSpace(string(root)), "pkg", "include"),
			"-o", filepath.Join(t.TempDir(), "mmio.o"), "mmio_"+arch+".s")
		cmd.Env = append(os.Environ(), "GOARCH="+arch, "GOOS=linux")
		listing, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s on %s: %v\n%s", arch, runtime.GOARCH, err, listing)
		}
		var got []string
		for _, m := range instruction.FindAllStringSubmatch(string(listing), -1) {
			switch text := strings.ReplaceAll(strings.Join(strings.Fields(m[1]), " "), "(CX*1)", ""); {
			case strings.HasPrefix(text, "TEXT mmio."):
				got = append(got, text[len("TEXT mmio."):strings.Index(text, "(")]+":")
			case !regexp.MustCompile(`FUNCDATA|PCDATA|RET|SP\)|FP\)|^(ADD|SUB|DEC|JNE|CBNZ|LDP|SHL|NEG|LONG)|MOVUPS \d|8\(R1\)`).MatchString(text):
				got[len(got)-1] += " " + text + ";"
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", arch, diff)
		}
	}
}
