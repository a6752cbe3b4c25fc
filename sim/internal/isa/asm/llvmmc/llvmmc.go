// Package llvmmc drives LLVM's disassembler, for the generator of the opcode
// table and for the tests that hold the decoder to it.
package llvmmc

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
)

// A Line is one disassembled instruction.
type Line struct {
	Text string // empty if LLVM rejects the bytes
	Size int
}

// Disassemble returns the first instruction of each group of dwords.
func Disassemble(program, target string, wave64 bool, groups [][]uint32) ([]Line, error) {
	// An s_nop that no group holds marks the end of each one's output.
	const markerBytes, markerText = "[0x5a 0x5a 0x80 0xbf]\n", "s_nop 0x5a5a"
	var in bytes.Buffer
	for _, g := range groups {
		in.WriteByte('[')
		for _, w := range g {
			fmt.Fprintf(&in, "%d %d %d %d ", byte(w), byte(w>>8), byte(w>>16), w>>24)
		}
		in.WriteString("]\n" + markerBytes)
	}
	features := "-mattr=+wavefrontsize32"
	if wave64 {
		features = "-mattr=+wavefrontsize64"
	}
	if strings.HasPrefix(target, "gfx12") {
		features += ",+real-true16" // name the halves of registers, as for gfx11
	}
	cmd := exec.Command(program, "-triple=amdgcn-amd-amdhsa", "-mcpu="+target, features, "--disassemble", "-show-encoding")
	cmd.Stdin = &in
	out, err := cmd.Output() // it exits with 1 if it rejects any group

	lines := make([]Line, 1, len(groups)+1)
	for s := range strings.Lines(string(out)) {
		text, encoding, ok := strings.Cut(s, "; encoding: ")
		text = strings.TrimSpace(text)
		if last := &lines[len(lines)-1]; text == markerText {
			lines = append(lines, Line{})
		} else if ok && last.Text == "" {
			*last = Line{text, strings.Count(encoding, ",") + 1}
		}
	}
	if len(lines) != len(groups)+1 {
		return nil, fmt.Errorf("%s answered %d of %d instructions for %s: %w", program, len(lines)-1, len(groups), target, err)
	}
	return lines[:len(groups)], nil
}

// Mnemonic strips the suffixes that only name an encoding.
func Mnemonic(s string) string {
	for _, suffix := range []string{"_dpp", "_sdwa", "_e32", "_e64"} {
		s = strings.TrimSuffix(s, suffix)
	}
	return s
}
