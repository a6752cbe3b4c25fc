package doctest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

const module = "github.com/gokfd/gokfd"

// A page is a Markdown file, split into fenced blocks and the other lines.
type page struct {
	name   string // from the module's root, with slashes
	prose  []text
	blocks []block
}

// A text is a piece of a page, and where it starts.
type text struct{ at, s string }

type block struct {
	text
	language    string
	mark, value string // of the comment before it
}

var (
	comment  = regexp.MustCompile(`^<!-- (not run|needs|file|given): (\S.*) -->$`)
	codeSpan = regexp.MustCompile("`([^`]+)`")
)

// parse refuses what would let a command go unrun with no reason given.
func parse(name, source string) (*page, error) {
	p := &page{name: name}
	lines := strings.Split(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	for i := 0; i < len(lines); i++ {
		b := block{text: text{at: fmt.Sprintf("%s:%d", name, i+1)}}
		line := strings.TrimSpace(lines[i])
		if strings.HasPrefix(line, "<!--") {
			m := comment.FindStringSubmatch(line)
			if i++; m == nil || i == len(lines) || !strings.Contains(lines[i], "```") {
				return nil, fmt.Errorf("%s: a comment must be one of package doctest's, just before a block", b.at)
			}
			b.mark, b.value = m[1], m[2]
		}
		indent, language, fenced := strings.Cut(lines[i], "```")
		if !fenced {
			if strings.HasPrefix(line, "$ ") {
				return nil, fmt.Errorf("%s: a command with a prompt belongs in a console block", b.at)
			}
			p.prose = append(p.prose, text{b.at, lines[i]})
			continue
		}
		length := slices.Index(lines[i+1:], indent+"```")
		if length < 0 {
			return nil, fmt.Errorf("%s: the block never ends", b.at)
		}
		for _, line := range lines[i+1:][:length] {
			b.s += strings.TrimPrefix(line, indent) + "\n"
		}
		if b.language = language; strings.HasPrefix(b.s, "$ ") != (language == "console") {
			return nil, fmt.Errorf("%s: console blocks, and no others, start with a prompt", b.at)
		}
		p.blocks = append(p.blocks, b)
		i += length + 1
	}
	return p, nil
}

// spans returns the page's inline code.
func (p *page) spans() (spans []text) {
	for _, line := range p.prose {
		for _, m := range codeSpan.FindAllStringSubmatch(line.s, -1) {
			spans = append(spans, text{line.at, m[1]})
		}
	}
	return spans
}

// code returns all that the page sets as code: inline, fenced or indented.
func (p *page) code() []text {
	code := p.spans()
	for _, b := range p.blocks {
		code = append(code, b.text)
	}
	for _, line := range p.prose {
		if s, indented := strings.CutPrefix(line.s, "    "); indented {
			code = append(code, text{line.at, s})
		}
	}
	return code
}

func readPage(t *testing.T, name string) *page {
	t.Helper()
	source, err := os.ReadFile(inRoot(t, name))
	must(t, err)
	p, err := parse(name, string(source))
	must(t, err)
	return p
}

// manual returns the README, then the guide for contributors and the pages under docs.
func manual(t *testing.T) []*page {
	t.Helper()
	var pages []*page
	for _, pattern := range []string{"README.md", "CONTRIBUTING.md", "docs/*.md", "docs/*/*.md"} {
		names, err := fs.Glob(os.DirFS(testenv.Root(t)), pattern)
		must(t, err)
		for _, name := range names {
			pages = append(pages, readPage(t, name))
		}
	}
	return pages
}

func inRoot(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), filepath.FromSlash(name))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestParseRefusesHiddenCommands(t *testing.T) {
	for _, source := range []string{
		"```\n$ vecadd\n```",
		"    $ vecadd",
		"```console\nvecadd\n```",
		"```console\n$ vecadd",
		"<!-- not run: -->\n```sh\nvecadd\n```",
		"<!-- skip: slow -->\n```sh\nvecadd\n```",
		"<!-- not run: slow -->\n\n```sh\nvecadd\n```",
	} {
		if _, err := parse("page", source); err == nil {
			t.Errorf("%q was accepted", source)
		}
	}
}
