package trace

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"

	"github.com/gokfd/gokfd/internal/recorder"
)

// A Writer stores a trace as lines of JSON. For the sake of other tools, it adds
// each record's decoded "args" and "results", which [Read] does not need.
//
// It comes from [NewWriter], and the zero value is not usable. It buffers nothing,
// so it needs no flushing, and it never closes the underlying writer. It is not safe
// for concurrent use.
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
