package memfs

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFS(t *testing.T) {
	m := New()
	names := []string{"a/b/c", "a/b/d", "a/e", "f"}
	for _, name := range names {
		if !m.Add(name, "text of "+name) {
			t.Fatalf("Add(%q) = false", name)
		}
	}
	for _, name := range []string{"f", "a/b", "f/g", "f/g/h", "../x", "/x", ".", ""} {
		if m.Add(name, "") {
			t.Errorf("Add(%q) = true", name)
		}
	}
	if err := fstest.TestFS(m, names...); err != nil {
		t.Error(err)
	}
	m.AddUnreadable("denied", fs.ErrPermission)
	if _, err := fs.ReadFile(m, "denied"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("reading an unreadable file: %v", err)
	}
}

func TestLiveFileIsMadeOnceForEachOpeningThatReads(t *testing.T) {
	m, reads := New(), 0
	m.AddLive("live", func() (string, error) {
		reads++
		return strings.Repeat("x", 1000*reads), nil
	})
	for want := 1000; want <= 2000; want += 1000 {
		_, err := fs.Stat(m, "live")
		text, readErr := fs.ReadFile(m, "live")
		if err != nil || readErr != nil || len(text) != want {
			t.Errorf("read %d bytes, want %d: %v, %v", len(text), want, err, readErr)
		}
	}
}

func TestSorted(t *testing.T) {
	names := []string{"f", "a/b/d", "a/b.x", "a/b/c", "a/b0", "a/e"}
	files := func(more ...string) (list []File) {
		for i, name := range append(names, more...) {
			list = append(list, File{Name: name, Text: "text of " + name, Line: i})
		}
		return list
	}
	s, clash := NewSorted(files())
	if err := fstest.TestFS(s, names...); err != nil || clash != nil {
		t.Errorf("%v; clash: %v", err, clash)
	}
	for _, name := range []string{"f", "a", "a/b", "f/g", "f/g/h", "a/b/c/d"} {
		if _, clash := NewSorted(files(name, "a/e")); clash == nil || clash.Line != len(names) {
			t.Errorf("with %s the clash is %v", name, clash)
		}
	}
}
