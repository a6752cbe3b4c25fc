package initramfs

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

// Places in a bzImage, from Documentation/arch/x86/boot.rst in Linux.
const (
	setupStart    = 0x200
	setupMagic    = 0x202
	versionOffset = 0x20e // of the version's text, from setupStart
	setupLimit    = setupStart + 1<<16
)

// KernelRelease returns what "uname -r" will say on a kernel. For an ELF
// vmlinux, which QEMU also boots, it returns "".
func KernelRelease(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("read the kernel: %w", err)
	}
	defer file.Close()
	setup := make([]byte, setupLimit) // a short file leaves zeros
	if _, err := file.ReadAt(setup, 0); err != nil && err != io.EOF {
		return "", fmt.Errorf("read the kernel: %w", err)
	}
	if bytes.HasPrefix(setup, []byte(elf.ELFMAG)) {
		return "", nil
	}
	if !bytes.HasPrefix(setup[setupMagic:], []byte("HdrS")) {
		return "", fmt.Errorf("%s is no Linux kernel for x86-64, such as /boot/vmlinuz-RELEASE", name)
	}
	version := setup[setupStart+int(binary.LittleEndian.Uint16(setup[versionOffset:])):]
	release, _, _ := bytes.Cut(version, []byte(" "))
	return string(release), nil
}
