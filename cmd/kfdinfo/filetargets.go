package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/mapfile"
	"github.com/gokfd/gokfd/loader"
)

// printTargetsOfFile is offload-arch's flag -f.
func printTargetsOfFile(c *cli.Command, path string) int {
	file, err := mapfile.Open(path)
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	defer file.Close()
	var targets []string
	err = file.Guard(func() (err error) {
		targets = listedRequirements(file.Data)
		if len(targets) == 0 {
			targets, err = targetsOfCode(file)
		}
		return err
	})
	if err != nil {
		return c.Fail(cli.Failure, fmt.Errorf("%s: %w", path, err))
	}
	return printLines(c, targets)
}

// listedRequirements reads the list that ROCm's OpenMP compiler leaves in a
// program, which is all that the original looks at.
func listedRequirements(data []byte) []string {
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	section := f.Section(".offload_arch_list")
	if section == nil || section.Flags&elf.SHF_COMPRESSED != 0 {
		return nil
	}
	list, _ := section.Data() // the loader says what is wrong with a damaged file
	return strings.FieldsFunc(string(list), func(r rune) bool { return r < ' ' })
}

// targetsOfCode names each target of the code objects in a file once.
func targetsOfCode(file *mapfile.File) (targets []string, err error) {
	for entries, err := range loader.Bundles(file.Data) {
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if !slices.Contains(targets, e.Target.String()) {
				targets = append(targets, e.Target.String())
			}
		}
		file.Shed()
	}
	if len(targets) == 0 {
		return nil, errors.New("the file has no code for an AMD GPU")
	}
	return targets, nil
}
