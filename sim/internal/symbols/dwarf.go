package symbols

import (
	"debug/dwarf"
	"path"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/cxxname"
)

// debugFrames is [Object.Frames] from DWARF alone. It is nil if that has nothing to say.
func (o *Object) debugFrames(addr uint64) (frames []Frame) {
	if o.dwarf == nil {
		return nil
	}
	defer func() {
		if recover() != nil { // debug/dwarf may panic on a damaged file
			frames = nil
		}
	}()
	entries := o.dwarf.Reader()
	unit, err := entries.SeekPC(addr)
	if err != nil {
		return nil
	}
	table, err := o.dwarf.LineReader(unit)
	if table == nil || err != nil {
		return nil
	}
	row := rowAt(table, addr)
	place := Frame{File: fileName(unit, row.File), Line: row.Line}
	for _, scope := range slices.Backward(o.functionsAround(entries, addr)) {
		place.Function = o.nameOf(scope)
		frames = append(frames, place)
		file, _ := scope.Val(dwarf.AttrCallFile).(int64)
		line, _ := scope.Val(dwarf.AttrCallLine).(int64)
		place = Frame{}
		if files := table.Files(); uint64(file) < uint64(len(files)) {
			place = Frame{File: fileName(unit, files[file]), Line: int(line)}
		}
	}
	if frames == nil { // -gline-tables-only describes no function in which nothing is inlined
		return []Frame{place}
	}
	return frames
}

// rowAt returns the row that covers an address. Unlike LineReader.SeekPC, it does not
// need the table's sequences to be in order.
func rowAt(table *dwarf.LineReader, addr uint64) dwarf.LineEntry {
	last := dwarf.LineEntry{EndSequence: true}
	for {
		var row dwarf.LineEntry
		if err := table.Next(&row); err != nil {
			return dwarf.LineEntry{}
		}
		if !last.EndSequence && last.Address <= addr && addr < row.Address {
			return last
		}
		last = row
	}
}

// fileName leaves out the directory in which the compiler ran.
func fileName(unit *dwarf.Entry, file *dwarf.LineFile) string {
	if file == nil {
		return "?"
	}
	directory, _ := unit.Val(dwarf.AttrCompDir).(string)
	name, _ := unit.Val(dwarf.AttrName).(string)
	if path.IsAbs(name) && file.Name == path.Join(directory, name) { // as debug/dwarf makes of it in DWARF 5
		return name
	}
	return strings.TrimPrefix(path.Clean(file.Name), path.Clean(directory)+"/")
}

// functionsAround reads the rest of a unit. It returns the function that holds an
// address, and then each inlined call within it that does.
func (o *Object) functionsAround(entries *dwarf.Reader, addr uint64) (scopes []*dwarf.Entry) {
	// The depth ends the loop, since a damaged unit can give null entries for ever.
	for depth := 1; depth > 0; {
		e, err := entries.Next()
		switch {
		case e == nil || err != nil || e.Tag == dwarf.TagCompileUnit:
			return scopes
		case e.Tag == 0:
			depth--
		case e.Children:
			depth++
		}
		if e.Tag != dwarf.TagSubprogram && e.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		ranges, _ := o.dwarf.Ranges(e) // one that is damaged holds nothing
		holds := slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] })
		switch {
		case holds && e.Tag == dwarf.TagSubprogram:
			scopes = []*dwarf.Entry{e}
		case holds:
			scopes = append(scopes, e)
		}
	}
	return scopes
}

// nameOf follows an entry to the declaration that has its name.
func (o *Object) nameOf(e *dwarf.Entry) (name string) {
	const maxLinks = 8 // a damaged file may have a cycle
	entries := o.dwarf.Reader()
	for range maxLinks {
		if linked, ok := e.Val(dwarf.AttrLinkageName).(string); ok {
			return cxxname.Demangle(linked)
		}
		if plain, ok := e.Val(dwarf.AttrName).(string); ok {
			name = plain
		}
		next, ok := e.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			next, ok = e.Val(dwarf.AttrSpecification).(dwarf.Offset)
		}
		if !ok {
			break
		}
		entries.Seek(next)
		e, _ = entries.Next()
		if e == nil {
			break
		}
	}
	return name
}
