package initramfs

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// decompressors is keyed by what follows ".ko". The host does this work, since
// an emulated processor is slow at it.
var decompressors = map[string]func(io.Reader) (io.Reader, error){
	"":     func(r io.Reader) (io.Reader, error) { return r, nil },
	".gz":  func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	".xz":  func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) },
	".zst": func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) },
}

// A module is one uncompressed .ko file.
type module struct {
	image    []byte
	sections []*elf.Section
	info     []string // "key=value"
}

func readModule(name string) (*module, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, err := decompressors[name[strings.LastIndex(name, ".ko")+len(".ko"):]](bufio.NewReader(file))
	if err != nil {
		return nil, err
	}
	image, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	object, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, err
	}
	section := object.Section(".modinfo")
	if section == nil || object.Machine != elf.EM_X86_64 || object.Class != elf.ELFCLASS64 {
		return nil, errors.New("it is no module of Linux for x86-64")
	}
	info, err := section.Data()
	return &module{image, object.Sections, strings.Split(string(info), "\x00")}, err
}

func (m *module) property(key string) string {
	for _, entry := range m.info {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}

func (m *module) needs() []string {
	return strings.FieldsFunc(m.property("depends"), func(r rune) bool { return r == ',' })
}

func (m *module) release() string {
	release, _, _ := strings.Cut(m.property("vermagic"), " ")
	return release
}

// slowSections are the tables for ftrace and BPF. Under emulation, amdgpu's
// keep the kernel busy for most of a minute.
var slowSections = []string{"__mcount_loc", "__patchable_function_entries", ".BTF"}

// quicken hides the slow sections from the kernel, and drops the signature,
// which then no longer fits. Code and data stay as they are.
func (m *module) quicken() {
	headers := m.image[binary.LittleEndian.Uint64(m.image[unsafe.Offsetof(elf.Header64{}.Shoff):]):]
	for i, section := range m.sections {
		if slices.Contains(slowSections, section.Name) {
			// A header starts with the offset of its name, which loses a letter.
			name := headers[i*binary.Size(elf.Section64{}):]
			binary.LittleEndian.PutUint32(name, binary.LittleEndian.Uint32(name)+1)
		}
	}
	// The kernel knows a signature by this mark, and ignores other trailing bytes.
	m.image = bytes.TrimSuffix(m.image, []byte("~Module signature appended~\n"))
}
