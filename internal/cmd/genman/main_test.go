package main

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/cli"
)

func TestRender(t *testing.T) {
	var help strings.Builder
	c := cli.New("demo", "Usage: demo [-v]\n       demo list\n\nShow a\nthing. Then stop.\n\nForms:\n  a\\b\n.dot", "  demo -o 'x'\n  demo", &help, io.Discard)
	c.Bool("v", false, "say more")
	c.String("o", "", "write `FILE`,\nor not")
	c.ParseArgs([]string{"-h"})

	got, err := page{"demo", "2026-01-02", "1.0", []string{"other"}}.render(help.String())
	if err != nil {
		t.Fatal(err)
	}
	const want = `.TH DEMO 1 "2026-01-02" "gokfd 1.0" "gokfd manual"
.nh
.ad l
.SH NAME
demo \- Show a thing
.SH SYNOPSIS
.HP
.B demo
[\-v]
.HP
.B demo
list
.SH DESCRIPTION
Show a
thing. Then stop.
.PP
.nf
Forms:
  a\eb
\&.dot
.fi
.SH OPTIONS
.TP
\fB\-o\fR \fIFILE\fR
write FILE,
or not
.TP
\fB\-v\fR
say more
.TP
\fB\-version\fR
print the version and exit
.SH EXAMPLES
.nf
demo \-o \(aqx\(aq
demo
.fi
.SH SEE ALSO
.BR other (1),
and the pages in share/doc/gokfd.
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, err := (page{}).render("flag provided but not defined"); err == nil {
		t.Error("a page was made of something that is no help")
	}
}
