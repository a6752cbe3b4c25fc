// Package feature reads GOKFD_FEATURES, which says what a driver can bear.
package feature

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Env is the variable that holds the setting.
const Env = "GOKFD_FEATURES"

// A Set is what a driver bears beyond the least that runs a kernel.
type Set uint8

// The features, in the order of their words.
const (
	Threads   Set = 1 << iota // calls from any thread, and long waits
	Events                    // waits that sleep until an interrupt
	Faults                    // fault events, RUNTIME_ENABLE and a trap handler
	EventPage                 // the kernel's own event page, and its mmap
	Userptr                   // the process's own pages, and dma-bufs
	SDMA                      // the copy engines
	Cleanup                   // the kernel frees what a process leaves
	AnyGPU                    // generations other than gfx11

	None Set = 0
	All      = ^None
)

var words = [...]string{"threads", "events", "faults", "event-page", "userptr", "sdma", "cleanup", "any-gpu"}

// Has reports whether s holds every one of features.
func (s Set) Has(features Set) bool { return s&features == features }

// String returns the setting that [Parse] turns into s.
func (s Set) String() string {
	switch s {
	case None:
		return "none"
	case All:
		return "all"
	}
	var list []string
	for i, word := range words {
		if s.Has(1 << i) {
			list = append(list, word)
		}
	}
	return strings.Join(list, ",")
}

// Parse reads a list with commas, each word of which adds to [None].
func Parse(list string) (Set, error) {
	s := None
	for _, word := range strings.Split(list, ",") {
		word = strings.TrimSpace(word)
		i := slices.Index(words[:], word)
		switch {
		case i >= 0:
			s |= 1 << i
		case word == "all":
			s = All
		case word != "none":
			return None, fmt.Errorf("unknown feature %q: give none, all, or a list with commas of %s", word, strings.Join(words[:], ", "))
		}
	}
	return s, nil
}

// FromEnv returns the setting of $GOKFD_FEATURES, or unset if that is empty.
// With an error it returns [None], which is safe on every driver.
func FromEnv(unset Set) (Set, error) {
	list := os.Getenv(Env)
	if list == "" {
		return unset, nil
	}
	s, err := Parse(list)
	if err != nil {
		return None, fmt.Errorf("%s: %w", Env, err)
	}
	return s, nil
}

// CheckEnv returns the error of [FromEnv].
func CheckEnv() error {
	_, err := FromEnv(None)
	return err
}

// ShortWait is how long one WAIT_EVENTS may hold the only usable thread.
const ShortWait = 2 * time.Millisecond

// Capabilities is the twin of ioctl.Capabilities, to which it converts.
type Capabilities struct {
	Name           string
	Simulated      bool
	MaxMinor       uint32
	OnlyMajor      int
	MaxWait        time.Duration
	NoEvents       bool
	NoFaultReports bool
	NoUserPointers bool
	NoSDMA         bool
	NoExitCleanup  bool
}

// Apply returns c with the rules that s leaves in force. The limit to gfx11 is
// not among them, since only a port has it.
func (s Set) Apply(c Capabilities) Capabilities {
	c.MaxWait = 0
	if !s.Has(Threads) {
		c.MaxWait = ShortWait
	}
	c.NoEvents = !s.Has(Events)
	c.NoFaultReports = !s.Has(Faults)
	c.NoUserPointers = !s.Has(Userptr)
	c.NoSDMA = !s.Has(SDMA)
	c.NoExitCleanup = !s.Has(Cleanup)
	return c
}

// OfLinux returns the capabilities of a Linux driver under $GOKFD_FEATURES.
func OfLinux(name string, simulated bool) Capabilities {
	s, _ := FromEnv(All) // opening the driver reports a bad value
	return s.Apply(Capabilities{Name: name, Simulated: simulated})
}
