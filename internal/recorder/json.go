package recorder

import (
	"fmt"
	"strconv"
	"unicode/utf8"
)

// An object is a line of JSON being written. Every gokfd program links the
// recorder, and encoding/json would add to the size and start-up of them all.
type object []byte

func (o object) key(name string) object {
	if len(o) == 0 {
		o = append(o, '{')
	} else {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), '"', ':')
}

// text adds a string, unless it is empty.
func (o object) text(name, s string) object {
	if s == "" {
		return o
	}
	o = append(o.key(name), '"')
	for _, r := range s {
		if r < ' ' || r == '"' || r == '\\' {
			o = fmt.Appendf(o, `\u%04x`, r)
		} else {
			o = utf8.AppendRune(o, r)
		}
	}
	return append(o, '"')
}

func (o object) number(name string, n int64) object { return strconv.AppendInt(o.key(name), n, 10) }

// positive adds a number, unless it is zero.
func (o object) positive(name string, n uint64) object {
	if n == 0 {
		return o
	}
	return strconv.AppendUint(o.key(name), n, 10)
}

// flag adds a truth, and omits a falsehood.
func (o object) flag(name string, set bool) object {
	if !set {
		return o
	}
	return append(o.key(name), "true"...)
}

func (o object) end() []byte { return append(o, '}', '\n') }

func (h *Header) json() []byte {
	return object(nil).number("kfdtrace", int64(h.Version)).
		text("source", h.Source).text("os", h.OS).text("arch", h.Arch).
		text("driver", h.Driver).flag("simulated", h.Simulated).end()
}

func (l *Line) json() []byte {
	return object(nil).text("call", l.Call).text("name", l.Name).
		text("errno", l.Errno).flag("unfinished", l.Unfinished).
		number("time_ns", l.Time).positive("duration_ns", uint64(l.Duration)).
		positive("pid", uint64(l.PID)).positive("tid", uint64(l.TID)).
		number("fd", int64(l.FD)).text("path", l.Path).text("request", l.Request).
		text("in", l.In).text("out", l.Out).text("array_in", l.ArrayIn).text("array_out", l.ArrayOut).
		text("addr", l.Addr).positive("size", l.Size).text("offset", l.Offset).
		positive("lost", l.Lost).end()
}
