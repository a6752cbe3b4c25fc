package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/vm"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/sim/simpci"
)

// listen serves the GPUs until a signal comes. Its standard output is one line
// of QEMU's arguments, as a shell would take them.
func listen(c *cli.Command, o *options, out outlets) (err error) {
	ctx, stop := c.Interruptible()
	defer stop()
	context.AfterFunc(ctx, out.hurry)
	socket, err := filepath.Abs(o.socket)
	if err != nil {
		return err
	}
	server, err := o.gpus.Listen(socket)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	firmware := socket + ".firmware"
	if err := writeFirmware(firmware, server.Firmware()); err != nil {
		return fmt.Errorf("write the firmware to %s: %w", firmware, err)
	}
	explain(c.Stderr, firmware, server)
	args := append(vm.MachineArgs(o.guest.MemoryMiB, "max"), server.QEMUArgs()...)
	fmt.Fprintln(c.Stdout, shellWords(args))
	<-ctx.Done()
	return nil
}

// writeFirmware leaves files that outlast the server, since a guest's disk may
// be made later. The directory may be an old one, or another user's, so no link
// is followed out of it.
func writeFirmware(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range files {
		if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func explain(w io.Writer, firmware string, server *simpci.Server) {
	fmt.Fprintf(w, "kfdvm: in the guest, use the firmware in %s in the place of AMD's\n", firmware)
	fmt.Fprintf(w, "kfdvm: give its amdgpu the parameters %s\n", strings.Join(server.ModuleParams(), " "))
	fmt.Fprintln(w, "kfdvm: serving until interrupted; give QEMU 10.1 or later these arguments, and no IOMMU:")
}

func shellWords(args []string) string {
	const special = " \t\n\"'\\$`&|;<>()[]{}*?!#~"
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if strings.ContainsAny(arg, special) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
