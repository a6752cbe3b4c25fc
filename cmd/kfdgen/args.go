package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/cmd/kfdgen/internal/compile"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/loader"
)

// everyGPU returns the fewest targets whose code runs on every supported GPU. It leaves
// out those that would demand clang 23, which few machines have.
func everyGPU() (targets []loader.Target) {
	for _, name := range slices.Sorted(slices.Values(gfx.CodeTargets())) {
		if !gfx.ByName(name).NeedsLLVM23 {
			targets = append(targets, loader.Target{Processor: name})
		}
	}
	return targets
}

func (j *job) setTargets(list string) error {
	j.targets = nil
	for name := range strings.SplitSeq(list, ",") {
		target, err := loader.ParseTarget(name)
		if err != nil {
			return err
		}
		if gfx.ByName(target.Processor) == nil {
			return fmt.Errorf("gokfd knows no %s; it supports %s", target.Processor, gfx.SupportedNames())
		}
		if !slices.Contains(j.targets, target) {
			j.targets = append(j.targets, target)
		}
	}
	return nil
}

func (j *job) setUnits(sources, flags []string, join bool) error {
	for _, flag := range flags {
		switch name, _, _ := strings.Cut(flag, "="); name {
		case "--offload-arch", "-mcpu":
			return fmt.Errorf("%s is not for the compiler: give kfdgen -targets", flag)
		case "-o", "-c", "-S", "-E":
			return fmt.Errorf("%s is not for the compiler: kfdgen says what it writes", flag)
		}
	}
	for i, source := range sources {
		if strings.HasPrefix(source, "-") {
			return fmt.Errorf("%s is out of place: kfdgen's flags come before the name, and the compiler's after --", source)
		}
		if slices.Contains(sources[:i], source) {
			return fmt.Errorf("%s is given twice", source)
		}
		if join && i < len(sources)-1 {
			continue
		}
		language, err := compile.LanguageOf(source, flags)
		if err != nil {
			return err
		}
		u := compile.Unit{Files: []string{source}, Language: language, Flags: flags}
		if join {
			u.Files = sources
		}
		j.units = append(j.units, u)
	}
	return nil
}
