package loader

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

// Kernel finds a kernel as [FindKernel] does.
func (c *CodeObject) Kernel(name string) (*Kernel, error) {
	_, k, err := FindKernel([]*CodeObject{c}, name)
	return k, err
}

// Variable finds a variable as [FindVariable] does.
func (c *CodeObject) Variable(name string) (*Variable, error) {
	_, v, err := FindVariable([]*CodeObject{c}, name)
	return v, err
}

// FindKernel finds a kernel in the result of [Select], and returns it with the
// index of its code object. The name is the linker's, or a C++ name with as
// much as it takes to tell the kernel from others: "ns::scale",
// "ns::scale<float>" or "ns::scale<float>(float*, int)". Spaces do not
// matter. The error is an [ErrNotFound] or an [ErrAmbiguous], and lists
// candidates.
func FindKernel(objects []*CodeObject, name string) (int, *Kernel, error) {
	at, err := find(objects, "kernel", name, func(c *CodeObject) *nameIndex { return &c.kernels })
	if err != nil {
		return 0, nil, err
	}
	return at.object, &objects[at.object].Kernels[at.index], nil
}

// FindVariable is [FindKernel] for variables. Those declared static cannot be
// found, as the compiler does not export them.
func FindVariable(objects []*CodeObject, name string) (int, *Variable, error) {
	at, err := find(objects, "variable", name, func(c *CodeObject) *nameIndex { return &c.variables })
	if err != nil {
		return 0, nil, err
	}
	return at.object, &objects[at.object].Variables[at.index], nil
}

// Demangle returns the C++ declaration that a linker's name stands for, or the
// name itself if it is not mangled, or is too long or intricate to read quickly.
func Demangle(name string) (result string) {
	// Demangling is quadratic in the name, and its result can be exponential.
	const maxInput, log2MaxOutput = 4096, 14
	if !strings.HasPrefix(name, "_Z") || len(name) > maxInput || backtracks(name) {
		return name
	}
	defer func() {
		if recover() != nil { // the name comes from a file
			result = name
		}
	}()
	return demangle.Filter(name, demangle.NoRust, demangle.NoClones, demangle.MaxLength(log2MaxOutput))
}

// backtracks reports whether a name could take exponential time to demangle.
// Within a conversion operator ("cv"), each template parameter or substitution
// that has arguments ("T_I", "S0_I") is tried in two ways.
func backtracks(name string) bool {
	_, rest, _ := strings.Cut(name, "cv")
	return strings.Count(rest, "_I") > 6
}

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

type match struct {
	object, index int
	name          string
}

func find(objects []*CodeObject, what, name string, index func(*CodeObject) *nameIndex) (match, error) {
	var found []match
	for o, c := range objects {
		if i, ok := index(c).exact[name]; ok {
			found = append(found, match{o, i, name})
		}
	}
	if len(found) == 0 {
		spelling := normalize(name)
		for o, c := range objects {
			for _, linked := range index(c).lookup(spelling) {
				found = append(found, match{o, index(c).exact[linked], linked})
			}
		}
	}
	if len(found) == 0 {
		var names []string
		for _, c := range objects {
			for linked := range index(c).exact {
				names = append(names, linked)
			}
		}
		slices.Sort(names)
		return match{}, fmt.Errorf("%s %q %w; the code has: %s", what, name, ErrNotFound, candidates(slices.Compact(names)))
	}
	// Each translation unit has its own copy of a template that it uses, and
	// any will do. Names with internal linkage are different things.
	first := found[0]
	internal := strings.HasPrefix(first.name, "_ZL") || strings.Contains(first.name, "_GLOBAL__N_")
	if len(found) == 1 || !internal && !slices.ContainsFunc(found, func(m match) bool { return m.name != first.name }) {
		return first, nil
	}
	names := make([]string, len(found))
	for i, m := range found {
		names[i] = m.name
	}
	slices.Sort(names)
	return match{}, fmt.Errorf("%s name %q is %w; it fits: %s", what, name, ErrAmbiguous, candidates(names))
}

// candidates lists the first few names for an error.
func candidates(names []string) string {
	const limit = 10
	for i := range min(len(names), limit) {
		names[i] = fmt.Sprintf("%.300q", Demangle(names[i]))
	}
	return list(names, limit, ", ")
}
