// Coverage prints, for each family, how many opcodes LLVM knows, how many of
// them the interpreter implements, and how many of those were executed by the
// programs that ran with GOKFD_ISA_COVERAGE set to a directory.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

func main() {
	list := flag.Bool("list", false, "also name the opcodes that are missing or were not executed")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: coverage [-list] DIRECTORY")
	}
	executed, err := readLines(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| Family | Known to LLVM | Implemented | Executed |\n|---|---|---|---|")
	var names strings.Builder
	for family := range asm.GFX12 + 1 {
		opcodes := map[string]bool{}
		for _, set := range asm.Sets {
			if set.Family == family {
				maps.Copy(opcodes, isa.Opcodes(set))
			}
		}
		var missing, idle []string
		for _, name := range slices.Sorted(maps.Keys(opcodes)) {
			if !opcodes[name] {
				missing = append(missing, name)
			} else if !executed[family.String()+" "+name] {
				idle = append(idle, name)
			}
		}
		implemented := len(opcodes) - len(missing)
		fmt.Printf("| %v | %d | %d | %d |\n", family, len(opcodes), implemented, implemented-len(idle))
		fmt.Fprintf(&names, "\n%v lacks: %s\n\n%[1]v did not execute: %[3]s\n", family, strings.Join(missing, " "), strings.Join(idle, " "))
	}
	if *list {
		fmt.Print(&names)
	}
}

// readLines returns the set of lines in a directory's files.
func readLines(dir string) (map[string]bool, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	lines := map[string]bool{}
	for _, e := range entries {
		text, err := os.ReadFile(filepath.Join(dir, e.Name()))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			lines[strings.TrimSpace(line)] = true
		}
	}
	return lines, nil
}
