// Package llvmmc drives LLVM's assembler and disassembler, for the generator
// of the opcode table and for the tests that hold the decoder to it.
package llvmmc

import (
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
)

// A Line is one instruction. It is empty if LLVM rejects the input.
type Line struct {
	Text string
	Code []byte
}

// Disassemble returns the first instruction of each group of dwords.
func Disassemble(program, target string, wave64 bool, groups [][]uint32) ([]Line, error) {
	var in strings.Builder
	for _, g := range groups {
		in.WriteByte('[')
		for _, w := range g {
			fmt.Fprintf(&in, "%d %d %d %d ", byte(w), byte(w>>8), byte(w>>16), w>>24)
		}
		in.WriteString("]\n" + markerBytes + "\n")
	}
	return run(program, "--disassemble", target, wave64, in.String(), len(groups))
}

// Assemble encodes each line, none of which may name a symbol.
func Assemble(program, target string, wave64 bool, lines []string) ([]Line, error) {
	var in strings.Builder
	for _, line := range lines {
		in.WriteString(line + "\n" + markerText + "\n")
	}
	return run(program, "--assemble", target, wave64, in.String(), len(lines))
}

// An s_nop that no input holds marks the end of each one's output.
const markerBytes, markerText = "[0x5a 0x5a 0x80 0xbf]", "s_nop 0x5a5a"

var punctuation = strings.NewReplacer("[", "", "]", "", ",", "", "0x", "", "\n", "")

func run(program, action, target string, wave64 bool, input string, count int) ([]Line, error) {
	features := "-mattr=+wavefrontsize32"
	if wave64 {
		features = "-mattr=+wavefrontsize64"
	}
	if strings.HasPrefix(target, "gfx12") {
		features += ",+real-true16" // name the halves of registers, as for gfx11
	}
	cmd := exec.Command(program, "-triple=amdgcn-amd-amdhsa", "-mcpu="+target, features, action, "-show-encoding")
	// Its complaints go unread: it writes them a few bytes at a time, which a pipe makes slow.
	var out strings.Builder
	cmd.Stdin, cmd.Stdout = strings.NewReader(input), &out
	err := cmd.Run() // it exits with 1 if it rejects any input

	lines := make([]Line, 1, count+1)
	for s := range strings.Lines(out.String()) {
		text, encoding, ok := strings.Cut(s, "; encoding: ")
		text = strings.TrimSpace(text)
		if last := &lines[len(lines)-1]; text == markerText {
			lines = append(lines, Line{})
		} else if ok && last.Text == "" {
			last.Text = text
			last.Code, _ = hex.DecodeString(punctuation.Replace(encoding)) // without symbols, only digits
		}
	}
	if len(lines) != count+1 {
		return nil, fmt.Errorf("%s answered %d of %d instructions for %s: %w", program, len(lines)-1, count, target, err)
	}
	return lines[:count], nil
}

// Mnemonic strips the suffixes that only name an encoding.
func Mnemonic(s string) string {
	for _, suffix := range []string{"_dpp", "_sdwa", "_e32", "_e64"} {
		s = strings.TrimSuffix(s, suffix)
	}
	return s
}
