//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// A codeObject is what the witness must know to read a dispatch. It is parsed
// here, since a mistake of package loader must not hide itself.
type codeObject struct {
	imageSize uint64
	kernels   []kernel
}

type kernel struct {
	name       string
	offset     uint64 // of the descriptor in the image
	descriptor []byte
	args       []field // the hidden ones too
}

const descriptorSize = 64

func parseCodeObject(code []byte) (*codeObject, error) {
	f, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, err
	}
	object := new(codeObject)
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD {
			object.imageSize = max(object.imageSize, p.Vaddr+p.Memsz)
		}
	}
	metadata, err := readMetadata(f)
	if err != nil {
		return nil, err
	}
	symbols, err := f.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	for _, entry := range metadata["amdhsa.kernels"].([]any) {
		m := entry.(map[string]any)
		k := kernel{name: m[".name"].(string), descriptor: make([]byte, descriptorSize)}
		for _, s := range symbols {
			if s.Name == m[".symbol"] {
				section := f.Sections[s.Section]
				k.offset = s.Value
				if _, err := section.ReadAt(k.descriptor, int64(s.Value-section.Addr)); err != nil {
					return nil, err
				}
			}
		}
		args, _ := m[".args"].([]any)
		for i, entry := range args {
			a := entry.(map[string]any)
			arg := field{name: a[".value_kind"].(string), offset: integer(a[".offset"]), size: integer(a[".size"])}
			hidden := strings.HasPrefix(arg.name, "hidden_")
			arg.address = arg.name == "global_buffer" || hidden && arg.size == 8
			if !hidden {
				arg.name = fmt.Sprint(i)
			}
			k.args = append(k.args, arg)
		}
		object.kernels = append(object.kernels, k)
	}
	return object, nil
}

// readMetadata decodes the one note that code objects since version 3 have.
func readMetadata(f *elf.File) (map[string]any, error) {
	const headerSize = 12 + len("AMDGPU\x00\x00")
	section := f.Section(".note")
	if section == nil {
		return nil, errors.New("the code object has no note")
	}
	note, err := section.Data()
	if err != nil {
		return nil, err
	}
	metadata, _, err := msgp.ReadMapStrIntfBytes(note[headerSize:], nil)
	return metadata, err
}

func integer(v any) int {
	if n, ok := v.(int64); ok {
		return int(n)
	}
	return int(v.(uint64))
}
