package doctest

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	ourPath     = regexp.MustCompile(`^(?:\./)?((?:bench|cmd|debian|docs|examples|hsa|internal|kfd|loader|packaging|scripts|sim|testdata|trace)/[\w./*-]*)$`)
)

// links returns the page's relative links, as paths from the module's root.
func (p *page) links() (links []text) {
	for _, line := range p.prose {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line.s, ""), -1) {
			switch target := m[1]; {
			case strings.HasPrefix(target, "#"):
				links = append(links, text{line.at, p.name + target})
			case !strings.Contains(target, "://"):
				links = append(links, text{line.at, path.Join(path.Dir(p.name), target)})
			}
		}
	}
	return links
}

// anchors names the page's headings as GitHub does.
func (p *page) anchors() (anchors []string) {
	for _, line := range p.prose {
		if m := heading.FindStringSubmatch(line.s); m != nil {
			anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
		}
	}
	return anchors
}

func TestLinks(t *testing.T) {
	for _, p := range manual(t) {
		for _, l := range p.links() {
			file, anchor, hasAnchor := strings.Cut(l.s, "#")
			if !exists(inRoot(t, file)) || hasAnchor && !slices.Contains(readPage(t, file).anchors(), anchor) {
				t.Errorf("%s: there is no %s", l.at, l.s)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := manual(t)
	for _, p := range pages[1:] {
		if !slices.ContainsFunc(pages[0].prose, func(line text) bool {
			return strings.HasPrefix(line.s, "| [") && strings.Contains(line.s, "]("+p.name+") |")
		}) {
			t.Errorf("the README's table of pages lacks %s", p.name)
		}
	}
}

// Released programs print this path, so the page must never move.
func TestFreeBSDGuideStays(t *testing.T) { readPage(t, "docs/freebsd.md") }

func TestManualStaysShort(t *testing.T) {
	const limit = 30_000
	words := 0
	for _, p := range manual(t) {
		if !strings.HasPrefix(p.name, "docs/") {
			continue
		}
		source, err := os.ReadFile(inRoot(t, p.name))
		must(t, err)
		words += len(strings.Fields(string(source)))
	}
	if words >= limit {
		t.Errorf("the pages under docs have %d words, and the limit is %d; say fewer things", words, limit)
	}
}

func TestFilesExist(t *testing.T) {
	for _, p := range manual(t) {
		for _, span := range p.code() {
			for word := range strings.FieldsSeq(span.s) {
				m := ourPath.FindStringSubmatch(strings.TrimSuffix(word, "..."))
				if m == nil {
					continue
				}
				if files, err := filepath.Glob(inRoot(t, m[1])); err != nil || len(files) == 0 {
					t.Errorf("%s: there is no %s", span.at, m[1])
				}
			}
		}
	}
}
