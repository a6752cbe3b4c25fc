package hsa_test

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

type traceFile struct {
	OtherData   map[string]any
	TraceEvents []traceEvent
}

type traceEvent struct {
	Ph, Cat, Name string
	Pid, Tid      int
	Ts, Dur       float64
	Args          map[string]any
}

func TestTimeline(t *testing.T) {
	var out bytes.Buffer
	began := time.Now()
	r := simRig(t, "gfx1100-smallbar", hsa.WithTimeline(&out)) // where the runtime copies the code
	r.roundTrip()
	r.ok(r.rt.Close())
	total := float64(time.Since(began).Microseconds())

	var got, want traceFile
	r.ok(json.Unmarshal(out.Bytes(), &got))
	released := testenv.Testdata(t, "runtime/timeline-v1.json")
	r.ok(json.Unmarshal(bytes.ReplaceAll(released, []byte("gfx90a"), []byte("gfx1100")), &want))
	codeSize := cmpopts.IgnoreMapEntries(func(key string, v any) bool { return key == "bytes" && v != 512.0 })
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(traceEvent{}, "Ts", "Dur"), codeSize); diff != "" {
		t.Errorf("(-want +got):\n%s\n%s", diff, &out)
	}
	end := 0.0
	for _, e := range got.TraceEvents {
		if e.Ph != "X" {
			continue
		}
		if e.Ts < end-0.01 || e.Dur < 0 || e.Ts+e.Dur > total {
			t.Errorf("%+v does not lie between %v and %v µs", e, end, total)
		}
		end = e.Ts + e.Dur
	}
}

func TestTimelineNamesWhatKernelsCopyAndFill(t *testing.T) {
	var out bytes.Buffer
	r := simRig(t, "gfx1100", hsa.WithTimeline(&out))
	from, err := hsa.Alloc[int32](r.dev, 25)
	r.ok(err)
	to, err := hsa.Alloc[int32](r.dev, 25)
	r.ok(err)
	r.ok(from.Fill(r.s, 1))
	r.ok(to.CopyFrom(r.s, from))
	r.ok(r.rt.Close())

	var got traceFile
	r.ok(json.Unmarshal(out.Bytes(), &got))
	var names []string
	for _, e := range got.TraceEvents {
		if e.Cat == "copy" && e.Args["bytes"] == 100.0 {
			names = append(names, e.Name)
		}
	}
	if diff := cmp.Diff([]string{"fill GPU 0", "GPU 0 to GPU 0"}, names); diff != "" {
		t.Errorf("(-want +got):\n%s\n%s", diff, &out)
	}
}

func TestTimelineWriteErrorReachesClose(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	r := simRig(t, "gfx1100", hsa.WithTimeline(writer))
	r.fails(r.rt.Close(), io.ErrClosedPipe, "timeline")
}
