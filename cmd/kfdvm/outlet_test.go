package main

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestOutletWaitsForItsReaderUntilItIsHurried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		o, written := newOutlet(w), make(chan error, 3)
		go func() {
			for _, size := range []int{10, backlog, 1} {
				_, err := o.Write(make([]byte, size))
				written <- err
			}
		}()
		for _, want := range []int{0, 2, 3} {
			synctest.Wait()
			if len(written) != want {
				t.Errorf("%d writes have returned, want %d", len(written), want)
			}
			o.hurry()
		}
		if o.drain() {
			t.Error("output that nobody read counts as delivered")
		}
		r.Close()
		synctest.Wait()
		if _, err := o.Write([]byte{0}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a write after the reader has gone gave %v", err)
		}
	})
}

type slowBuffer struct{ bytes.Buffer }

func (b *slowBuffer) Write(p []byte) (int, error) {
	time.Sleep(readerPatience / 2)
	return b.Buffer.Write(p)
}

func TestHurriedOutletLosesNothingForASlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const text = "in order"
		var got slowBuffer
		o := newOutlet(&got)
		o.hurry()
		for i := range text {
			if _, err := o.Write([]byte(text[i : i+1])); err != nil {
				t.Fatal(err)
			}
		}
		if !o.drain() || got.String() != text {
			t.Errorf("the reader got %q", &got)
		}
	})
}
