package memfs

import (
	"errors"
	"io/fs"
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
