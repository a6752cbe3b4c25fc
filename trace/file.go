package trace

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// maxLine is far above the longest record, decoded fields included.
const maxLine = 1 << 20

var errNoHeader = errors.New("not a KFD trace: it does not start with a header; make one with GOKFD_TRACE=FILE or kfdtrace -o FILE")

// Read reads a stored trace. It skips fields that it does not know.
func Read(r io.Reader) (*Trace, error) {
	p := parser{unfinished: make(map[callID]int)}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	var lastIsOpen bool // the line has no newline
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		lastIsOpen = atEOF && bytes.IndexByte(data, '\n') < 0
		return bufio.ScanLines(data, atEOF)
	})
	for n := 1; lines.Scan(); n++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		switch err := p.add(line); {
		case err == nil:
		case p.trace == nil:
			return nil, err
		case lastIsOpen:
			p.trace.Truncated = true
		default:
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
	}
	switch err := lines.Err(); {
	case p.trace == nil && (err == nil || errors.Is(err, bufio.ErrTooLong)):
		return nil, errNoHeader
	case err != nil:
		return nil, err
	}
	p.trace.Records = slices.DeleteFunc(p.trace.Records, func(r Record) bool { return r.Call == "" })
	return p.trace, nil
}

// A callID joins the record of a slow call to the one written while it ran.
type callID struct {
	pid, tid int
	time     time.Duration
	request  ioctl.Request
}

type parser struct {
	trace      *Trace
	unfinished map[callID]int // indexes of trace.Records
}

func (p *parser) add(text []byte) error {
	var line struct {
		recorder.Header
		recorder.Line
	}
	err := json.Unmarshal(text, &line)
	switch h := line.Header; {
	case h.Version > recorder.Version:
		return fmt.Errorf("the trace has format version %d, and this gokfd reads up to %d: update it", h.Version, recorder.Version)
	case p.trace == nil && (err != nil || h.Version <= 0):
		return errNoHeader
	case err != nil:
		return err
	case p.trace == nil:
		p.trace = &Trace{Header: Header{h.Source, h.OS, h.Arch, h.Driver, h.Simulated}}
		return nil
	case h.Version > 0: // another process joined
		p.trace.Header.Simulated = p.trace.Header.Simulated || h.Simulated
		return nil
	}
	r, err := fromLine(&line.Line)
	if err != nil {
		return err
	}
	id := callID{r.PID, r.TID, r.Time, r.Request}
	if i, ok := p.unfinished[id]; ok {
		p.trace.Records[i] = Record{}
		delete(p.unfinished, id)
	}
	if r.Unfinished {
		p.unfinished[id] = len(p.trace.Records)
	}
	p.trace.Records = append(p.trace.Records, r)
	return nil
}

func fromLine(l *recorder.Line) (r Record, err error) {
	if l.Call == "" {
		return r, errors.New(`the record has no "call"`)
	}
	number := func(name, s string, bits int) uint64 {
		n, e := strconv.ParseUint(s, 0, bits)
		if e != nil && s != "" {
			err = fmt.Errorf("%q: %w", name, e)
		}
		return n
	}
	data := func(name, s string) []byte {
		b, e := hex.AppendDecode(nil, []byte(s))
		if e != nil {
			err = fmt.Errorf("%q: %w", name, e)
		}
		return b
	}
	r = Record{
		Call: Call(l.Call), Time: time.Duration(l.Time), Duration: time.Duration(l.Duration),
		PID: l.PID, TID: l.TID, FD: l.FD, Errno: l.Errno, Unfinished: l.Unfinished, Path: l.Path,
		Request: ioctl.Request(number("request", l.Request, 32)),
		In:      data("in", l.In), Out: data("out", l.Out),
		ArrayIn: data("array_in", l.ArrayIn), ArrayOut: data("array_out", l.ArrayOut),
		Addr: number("addr", l.Addr, 64), Size: l.Size, Offset: number("offset", l.Offset, 64), Lost: l.Lost,
	}
	return r, err
}

// A Writer stores a trace as lines of JSON. For the sake of other tools, it
// adds each record's decoded "args" and "results", which [Read] has no need of.
type Writer struct{ enc *json.Encoder }

// NewWriter writes the header to w and returns a Writer for the records.
func NewWriter(w io.Writer, h Header) (*Writer, error) {
	enc := json.NewEncoder(w)
	return &Writer{enc}, enc.Encode(recorder.Header{
		Version: recorder.Version, Source: h.Source, OS: h.OS, Arch: h.Arch, Driver: h.Driver, Simulated: h.Simulated,
	})
}

// Write writes one record.
func (w *Writer) Write(r *Record) error {
	l := recorder.Line{
		Call: string(r.Call), Time: int64(r.Time), Duration: int64(r.Duration),
		PID: r.PID, TID: r.TID, FD: r.FD, Errno: r.Errno, Unfinished: r.Unfinished, Path: r.Path,
		In: hex.EncodeToString(r.In), Out: hex.EncodeToString(r.Out),
		ArrayIn: hex.EncodeToString(r.ArrayIn), ArrayOut: hex.EncodeToString(r.ArrayOut),
		Size: r.Size, Lost: r.Lost,
	}
	switch r.Call {
	case Ioctl:
		l.Name, l.Request = r.Name(), fmt.Sprintf("%#08x", uint32(r.Request))
	case Mmap:
		l.Addr, l.Offset = fmt.Sprintf("%#x", r.Addr), fmt.Sprintf("%#x", r.Offset)
	}
	return w.enc.Encode(struct {
		recorder.Line
		Args    map[string]string `json:"args,omitempty"`
		Results map[string]string `json:"results,omitempty"`
	}{l, byName(r.Args()), byName(r.Results())})
}

func byName(fields []Field) map[string]string {
	m := make(map[string]string, len(fields))
	for _, f := range fields {
		m[f.Name] = f.Value
	}
	return m
}
