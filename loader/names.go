package loader

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gokfd/gokfd/internal/cxxname"
)

// Demangle returns the C++ declaration that a linker's name stands for, or the
// name itself if it is not mangled, or is too long or intricate to read quickly.
func Demangle(name string) (result string) { return cxxname.Demangle(name) }

// A nameIndex finds the kernels or the variables of one code object.
type nameIndex struct {
	exact map[string]int

	once    sync.Once
	spelled map[string][]string // each C++ spelling's linker names
}

// lookup returns the linker's names for a C++ one, which has no spaces.
func (x *nameIndex) lookup(spelling string) []string {
	x.once.Do(func() {
		x.spelled = map[string][]string{}
		for name := range x.exact {
			for _, s := range spellings(name) {
				x.spelled[s] = append(x.spelled[s], name)
			}
		}
	})
	return x.spelled[spelling]
}

// spellings returns the ways to write a linker's name in C++, without spaces.
func spellings(name string) []string {
	full := Demangle(name)
	if full == name {
		return nil
	}
	bare := normalize(strings.TrimPrefix(full, "void ")) // only templates record the result's type
	function := trimGroup(bare, '(', ')')
	return slices.Compact([]string{normalize(full), bare, function, trimGroup(function, '<', '>')})
}

// trimGroup removes the bracketed group that s ends with, if it does.
func trimGroup(s string, left, right byte) string {
	if s == "" || s[len(s)-1] != right {
		return s
	}
	depth := 0
	for i := len(s) - 1; i >= 0; i-- {
		switch s[i] {
		case right:
			depth++
		case left:
			depth--
		}
		if depth == 0 {
			return s[:i]
		}
	}
	return s
}

func normalize(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "(anonymous namespace)::", ""), " ", "")
}

// hasInternalLinkage reports whether a linker's name may stand for another thing
// in each translation unit: it is static, is in an anonymous namespace, or is an
// instance of a template for something that is. Only the mangling tells, since
// the compiler exports every kernel alike.
func hasInternalLinkage(name string) bool {
	if !strings.HasPrefix(name, "_Z") {
		return false
	}
	if strings.Contains(name, "_GLOBAL__N_") || strings.Contains(name, "$_") { // the second is a lambda's type
		return true
	}
	// Each Z starts the name of a function or a variable.
	for _, entity := range strings.Split(name, "Z")[1:] {
		if isStatic(entity) {
			return true
		}
	}
	return isStatic(name[len("_Z"):]) // a namespace may have a Z in its name
}

// isStatic reports whether a mangled name has an L after its namespaces.
func isStatic(mangled string) bool {
	rest, nested := strings.CutPrefix(mangled, "N")
	for nested {
		identifier := strings.TrimLeft(rest, "0123456789")
		length, err := strconv.Atoi(rest[:len(rest)-len(identifier)])
		if err != nil || length > len(identifier) {
			break
		}
		rest = identifier[length:]
	}
	return len(rest) > 1 && rest[0] == 'L' && '1' <= rest[1] && rest[1] <= '9'
}
