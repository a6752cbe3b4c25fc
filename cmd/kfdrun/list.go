package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/gokfd/gokfd/loader"
)

// listFile prints every code object that it can read, and reports the others.
func listFile(out io.Writer, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	entries, err := loader.Entries(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	w := bufio.NewWriter(out)
	var failures []error
	for _, e := range entries {
		c, err := loader.Parse(e.Data)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: code for %v: %w", path, e.Target, err))
			continue
		}
		fmt.Fprintf(w, "%v: code object version %d", c.Target, c.Version)
		if units := entries[len(entries)-1].Unit + 1; units > 1 {
			fmt.Fprintf(w, ", bundle %d of %d", e.Unit+1, units)
		}
		fmt.Fprintln(w)
		for i := range c.Kernels {
			listKernel(w, c.Target, &c.Kernels[i])
		}
		for _, v := range c.Variables {
			fmt.Fprintf(w, "  variable %s, %d bytes\n", printable(loader.Demangle(v.Name)), v.Size)
		}
	}
	return errors.Join(append(failures, w.Flush())...)
}

func listKernel(w io.Writer, target loader.Target, k *loader.Kernel) {
	row := func(name, format string, args ...any) {
		fmt.Fprintf(w, "    %-10s %s\n", name, fmt.Sprintf(format, args...))
	}
	name := loader.Demangle(k.Name)
	fmt.Fprintf(w, "  kernel %s\n", printable(name))
	if name != k.Name {
		row("symbol", "%s", printable(k.Name))
	}
	if k.Kind != loader.Normal {
		row("kind", "%v", k.Kind)
	}
	row("target", "%v, wave%d", target, k.WavefrontSize)
	row("arguments", "%s", describeArgs(k.Args))
	row("registers", "%d VGPRs, %d SGPRs%s", k.VGPRs, k.SGPRs, when(k.AGPRs > 0, ", %d AGPRs", k.AGPRs))
	row("LDS", "%d bytes", k.Descriptor.GroupSegmentSize)
	row("scratch", "%d bytes a work-item%s", k.Descriptor.PrivateSegmentSize, when(k.DynamicStack, ", and a dynamic stack"))
	if r := k.RequiredWorkgroupSize; r[0] != 0 {
		row("workgroup", "exactly %d,%d,%d", r[0], r[1], r[2])
	} else {
		row("workgroup", "at most %d", k.MaxWorkgroupSize)
	}
}

func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func describeArgs(args []loader.Arg) string {
	if len(args) == 0 {
		return "none"
	}
	texts := make([]string, len(args))
	for i, a := range args {
		texts[i] = when(a.Kind == loader.ByValue, "%d-byte ", a.Size) + a.Kind.String() + when(a.Name != "", " %s", printable(a.Name))
	}
	return strings.Join(texts, ", ")
}

// printable keeps a file's control characters from the terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
