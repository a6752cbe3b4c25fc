// Gencode rebuilds the module's committed GPU code from source, for
// go generate. The same compilers give the same bytes.
package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/gfx"
)

const synopsis = `Usage: gencode [flags] -o FILE SOURCE [COMPILER-OPTION...]

SOURCE is HIP (.hip), OpenCL C (.cl) or assembly (.asm). FILE becomes an offload
bundle with code for each target; if its name has a %s, that stands for the
target, and each gets a bare code object.`

const examples = `  gencode -targets families -compress -o k.bundle k.hip
  gencode -targets gfx1100,gfx950 -compiler clang -o k-%s.hsaco k.hip -O0`

// targetSets are the names that -targets takes besides targets. None needs a new
// chip of a known family.
var targetSets = map[string]string{
	"hip": "gfx90a,gfx942,gfx1030,gfx1031,gfx1032,gfx1033,gfx1034,gfx1035,gfx1036," +
		"gfx1100,gfx1101,gfx1102,gfx1103,gfx1150,gfx1151,gfx1152,gfx1200,gfx1201",
	"families": "gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1151,gfx1201",
	"generic":  strings.Join(gfx.CodeTargets(), ","),
}

// expand replaces the sets in a list by their targets, and drops repeats.
func expand(list string) (targets []string) {
	for name := range strings.SplitSeq(list, ",") {
		for target := range strings.SplitSeq(cmp.Or(targetSets[name], name), ",") {
			if !slices.Contains(targets, target) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	c := cli.New("gencode", synopsis, examples, os.Stdout, os.Stderr)
	var b builder
	output := c.String("o", "", "the `file` to write")
	targets := c.String("targets", "families", "a `list` of targets and sets: families (one of each), generic (the fewest that cover all)\nor hip (recent chips, for HIP 6.3, which loads no generic code)")
	c.StringVar(&b.compiler, "compiler", "auto", "hiprtc, clang, or auto: hipRTC for the targets that it knows, and clang for the rest")
	compress := c.Bool("compress", false, "compress the bundle")
	c.BoolVar(&b.deviceLibs, "devicelibs", false, "let clang link ROCm's device library, as hipRTC always does")
	c.BoolVar(&b.textOnly, "text", false, "write only the machine code; needs a %s")
	if status, done := c.ParseArgs(args); done {
		return status
	}
	separate := strings.Contains(*output, "%s")
	switch {
	case c.NArg() == 0 || *output == "":
		return c.Misuse("name a source file, and the output with -o")
	case b.compiler != "auto" && b.compiler != "hiprtc" && b.compiler != "clang":
		return c.Misuse("unknown compiler %q", b.compiler)
	case separate && *compress, !separate && b.textOnly:
		return c.Misuse("-compress is for a bundle, and -text is not")
	}
	b.source, b.options = c.Arg(0), c.Args()[1:]
	if err := b.generate(*output, expand(*targets), separate, *compress); err != nil {
		return c.Fail(cli.Failure, fmt.Errorf("%s: %w", b.source, err))
	}
	return cli.OK
}
