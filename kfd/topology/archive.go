package topology

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf16"

	"github.com/gokfd/gokfd/internal/memfs"
)

const (
	maxArchiveFiles = 500_000
	maxArchiveName  = 200
	maxArchiveDepth = 8 // each directory costs as much as a file

	sysctlKFD      = "sys.class.kfd."
	sysctlTopology = sysctlKFD + "kfd.topology."
)

// An archive is a tree of files that came from one text file. It is parsed
// here, not by x/tools/txtar, to keep line numbers and to forgive white space.
type archive struct {
	*memfs.FS
	name      string
	firstLine map[string]int // where each file's text starts
	sysctl    bool
}

// decodeText returns UTF-8 with lines that end in "\n".
func decodeText(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	}
	text := string(data)
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	text = strings.TrimRight(strings.TrimPrefix(text, byteOrderMark), "\x00\x1a")
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func parseArchive(name, text string) (*archive, error) {
	a := &archive{FS: memfs.New(), name: name, firstLine: map[string]int{}}
	var (
		file         string // "" outside any: before the first, or in a signature
		body         strings.Builder
		number, from int
	)
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(strings.TrimLeft(line, "> \t")) // a reply quotes it
		next, first, isStart := a.startOfFile(line)
		if !isStart {
			if file != "" {
				body.WriteString(line)
				body.WriteByte('\n')
			}
			continue
		}
		if err := a.add(file, body.String(), from); err != nil {
			return nil, err
		}
		body.Reset()
		if file, from = next, number; a.sysctl {
			body.WriteString(first + "\n")
		}
	}
	return a, a.add(file, body.String(), from)
}

// startOfFile reports whether line ends the file before it. If it starts
// another, that one is named; a sysctl record also has its first line there.
func (a *archive) startOfFile(line string) (name, first string, ok bool) {
	switch {
	case line == "--", strings.HasPrefix(line, "```"): // a mail signature; a Markdown fence
		return "", "", true
	case !a.sysctl && len(line) > 4 && strings.HasPrefix(line, "--") && strings.HasSuffix(line, "--"):
		if name = strings.TrimSpace(line[2 : len(line)-2]); strings.Trim(name, "-") == "" {
			return "", "", true // a rule
		}
		return strings.TrimPrefix(name, "./"), "", true
	case strings.HasPrefix(line, sysctlKFD) && (a.sysctl || len(a.firstLine) == 0):
		i := strings.IndexAny(line, ":=")
		if i < 0 {
			return "", "", false
		}
		a.sysctl = true
		if name, ok = strings.CutPrefix(line[:i], sysctlTopology); !ok {
			return "", "", true
		}
		return strings.ReplaceAll(name, ".", "/"), strings.TrimSpace(line[i+1:]), true
	}
	return "", "", false
}

// add adds the file whose name stands on the given line.
func (a *archive) add(name, text string, line int) error {
	fail := func(format string, args ...any) error {
		return &SyntaxError{File: a.name, Line: line, Msg: fmt.Sprintf(format, args...)}
	}
	node, denied := strings.CutSuffix(name, "/"+deniedFile)
	switch {
	case name == "":
		return nil
	case len(a.firstLine) == maxArchiveFiles:
		return fail("more than %d files, the limit for a topology snapshot", maxArchiveFiles)
	case len(name) > maxArchiveName || strings.Count(name, "/") > maxArchiveDepth || !fs.ValidPath(name):
		return fail("%.60q is not a path inside the topology", name)
	case denied && !a.AddUnreadable(node+"/properties", fs.ErrPermission), !a.Add(name, text):
		return fail("%.60q clashes with an earlier file; were two snapshots joined?", name)
	}
	if a.firstLine[name] = line; !a.sysctl {
		a.firstLine[name]++
	}
	return nil
}
