// Command genman writes a manual page for each given program from what it
// prints for -h, so that the two cannot disagree.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	dir := flag.String("o", ".", "the output directory")
	date := flag.String("date", "", "the date of the pages")
	version := flag.String("version", "", "the version of gokfd")
	flag.Parse()

	var names []string
	for _, program := range flag.Args() {
		names = append(names, filepath.Base(program))
	}
	for i, name := range names {
		help, err := exec.Command(flag.Arg(i), "-h").Output()
		if err != nil {
			log.Fatalf("%s -h: %v", name, err)
		}
		others := slices.Delete(slices.Clone(names), i, i+1)
		text, err := page{name, *date, *version, others}.render(string(help))
		if err == nil {
			err = os.WriteFile(filepath.Join(*dir, name+".1"), []byte(text), 0o644)
		}
		if err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

type page struct {
	name, date, version string
	seeAlso             []string
}

var (
	// helpText matches what package cli prints.
	helpText = regexp.MustCompile(`(?s)^[Uu]sage: (.*?)\n\n(.*)\n\nFlags:\n(.*)\n\nExamples:\n(.*)\n$`)
	// flagText matches one flag as package flag prints it.
	flagText    = regexp.MustCompile(`(?m)^  (-\S+)(?: (\S.*))?(?:\n    )?\t(.*(?:\n    \t.*)*)`)
	endOfClause = regexp.MustCompile(`[.:](\s|$)`)

	escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace
)

func (p page) render(help string) (string, error) {
	parts := helpText.FindStringSubmatch(help)
	if parts == nil {
		return "", fmt.Errorf("the help is not a usage, a description, flags and examples:\n%s", help)
	}
	usage, description, flags, examples := parts[1], parts[2], parts[3], parts[4]

	var b strings.Builder
	request := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	text := func(s string) {
		for line := range strings.SplitSeq(s, "\n") {
			if strings.HasPrefix(line, ".") {
				b.WriteString(`\&`) // or it would be a request
			}
			request("%s", escape(line))
		}
	}

	request(`.TH %s 1 "%s" "gokfd %s" "gokfd manual"`, strings.ToUpper(p.name), p.date, p.version)
	summary := strings.Join(strings.Fields(endOfClause.Split(description, 2)[0]), " ")
	request(".nh\n.ad l\n.SH NAME\n%s \\- %s", p.name, escape(summary))
	request(".SH SYNOPSIS")
	for line := range strings.SplitSeq(usage, "\n") {
		line = strings.TrimSpace(line)
		if rest, ok := strings.CutPrefix(line, p.name); ok {
			request(".HP\n.B %s", p.name)
			line = strings.TrimSpace(rest)
		}
		text(line)
	}
	request(".SH DESCRIPTION")
	for i, paragraph := range strings.Split(description, "\n\n") {
		if i > 0 {
			request(".PP")
		}
		if strings.Contains("\n"+paragraph, "\n ") { // laid out by hand
			request(".nf")
			text(paragraph)
			request(".fi")
		} else {
			text(paragraph)
		}
	}
	request(".SH OPTIONS")
	for _, f := range flagText.FindAllStringSubmatch(flags, -1) {
		if request(".TP"); f[2] == "" {
			request(`\fB%s\fR`, escape(f[1]))
		} else {
			request(`\fB%s\fR \fI%s\fR`, escape(f[1]), escape(f[2]))
		}
		text(strings.ReplaceAll(f[3], "\n    \t", "\n"))
	}
	request(".SH EXAMPLES\n.nf")
	text(strings.ReplaceAll("\n"+examples, "\n  ", "\n")[1:])
	request(".fi\n.SH SEE ALSO")
	for _, other := range p.seeAlso {
		request(".BR %s (1),", other)
	}
	text("and the pages in share/doc/gokfd.")
	return b.String(), nil
}
