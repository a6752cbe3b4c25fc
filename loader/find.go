package loader

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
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
//
// A name that ends in "@N" is sought only in the Nth translation unit, counted from
// 1. Without that, a name with external linkage means its first definition, as it
// does to a linker. A static name means its first definition if all its definitions
// are identical, which means that they have the same arguments, limits and
// instructions, reach the same functions and constant data, and reach no variable.
// Otherwise it is ambiguous.
func FindKernel(objects []*CodeObject, name string) (int, *Kernel, error) {
	s := search{what: "kernel", objects: objects, index: func(c *CodeObject) *nameIndex { return &c.kernels }}
	s.identity = func(m match) *identity { return objects[m.object].Kernels[m.index].identity }
	at, err := s.find(name)
	if err != nil {
		return 0, nil, err
	}
	return at.object, &objects[at.object].Kernels[at.index], nil
}

// FindVariable is like [FindKernel], for variables. Static variables of two
// translation units never count as identical. The compiler exports only the static
// variables that host code uses.
func FindVariable(objects []*CodeObject, name string) (int, *Variable, error) {
	s := search{what: "variable", objects: objects, index: func(c *CodeObject) *nameIndex { return &c.variables }}
	s.identity = func(match) *identity { return nil }
	at, err := s.find(name)
	if err != nil {
		return 0, nil, err
	}
	return at.object, &objects[at.object].Variables[at.index], nil
}

// A search looks among either the kernels or the variables of some code objects.
type search struct {
	what     string
	objects  []*CodeObject
	index    func(*CodeObject) *nameIndex
	identity func(match) *identity // nil if it is like no other
}

type match struct {
	object, index int
	unit          int    // counted from 1
	name          string // the linker's
}

func (s *search) find(name string) (match, error) {
	bare, unit, picked := cutUnit(name)
	if picked && len(s.exactly(name)) > 0 { // the @ is part of a linker's name
		bare, picked = name, false
	}
	everywhere := s.exactly(bare)
	if len(everywhere) == 0 {
		everywhere = s.spelled(bare)
	}
	if len(everywhere) == 0 {
		return match{}, fmt.Errorf("%s %.300q %w; %s", s.what, name, ErrNotFound, suggest(bare, s.names()))
	}
	found := everywhere
	if picked {
		found = slices.DeleteFunc(slices.Clone(everywhere), func(m match) bool { return m.unit != unit })
	}
	if len(found) == 0 {
		return match{}, fmt.Errorf("%s %.300q %w in translation unit %d; it is in: %s", s.what, bare, ErrNotFound, unit, listUnits(everywhere))
	}
	if names := distinctNames(found); len(names) > 1 {
		return match{}, fmt.Errorf("%s name %.300q is %w; it fits: %s", s.what, name, ErrAmbiguous, listNames(names, maxListed))
	}
	if !s.interchangeable(found) {
		return match{}, fmt.Errorf("%s name %.300q is %w: translation units %s each have their own; pick one, as in %.320q",
			s.what, name, ErrAmbiguous, listUnits(found), fmt.Sprintf("%s@%d", bare, found[0].unit))
	}
	return found[0], nil
}

// cutUnit splits "name@2".
func cutUnit(name string) (bare string, unit int, found bool) {
	at := strings.LastIndexByte(name, '@')
	unit, err := strconv.Atoi(name[at+1:])
	if at < 0 || err != nil {
		return name, 0, false
	}
	return name[:at], unit, true
}

func (s *search) exactly(linked string) (found []match) {
	for o, c := range s.objects {
		if i, ok := s.index(c).exact[linked]; ok {
			found = append(found, match{object: o, index: i, unit: c.Unit + 1, name: linked})
		}
	}
	return found
}

func (s *search) spelled(name string) (found []match) {
	spelling := normalize(name)
	for o, c := range s.objects {
		index := s.index(c)
		for _, linked := range index.lookup(spelling) {
			found = append(found, match{object: o, index: index.exact[linked], unit: c.Unit + 1, name: linked})
		}
	}
	return found
}

// names returns every linker's name once, in order.
func (s *search) names() []string {
	var names []string
	for _, c := range s.objects {
		for linked := range s.index(c).exact {
			names = append(names, linked)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// interchangeable reports whether the first of one name's definitions will do
// for them all.
func (s *search) interchangeable(copies []match) bool {
	if len(copies) == 1 || !hasInternalLinkage(copies[0].name) {
		return true
	}
	first := s.identity(copies[0])
	differs := func(m match) bool { return s.identity(m) == nil || *s.identity(m) != *first }
	return first != nil && !slices.ContainsFunc(copies, differs)
}

func distinctNames(found []match) []string {
	names := make([]string, len(found))
	for i, m := range found {
		names[i] = m.name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func listUnits(found []match) string {
	units := make([]string, len(found))
	for i, m := range found {
		units[i] = strconv.Itoa(m.unit)
	}
	return list(slices.Compact(units), maxListed, ", ")
}
