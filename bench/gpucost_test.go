//go:build linux

package main

import (
	"slices"
	"testing"

	"github.com/gokfd/gokfd/internal/simhook"
)

func TestExcesses(t *testing.T) {
	on := func(engine int, packets uint64) cost {
		return cost{[]uint64{packets, 0, 0, 0, 0}, map[simhook.Engine]uint64{{GPU: 1, Number: engine}: 4096}}
	}
	for name, c := range map[string]struct {
		gokfd, hip cost
		want       []string
	}{
		"within 1%":               {on(0, 1010), on(0, 1000), nil},
		"beyond 1%":               {on(0, 1011), on(0, 1000), []string{"AQL packets"}},
		"the other PCIe engine":   {on(0, 1), on(1, 1), nil},
		"another xGMI engine":     {on(2, 1), on(4, 1), []string{engineTitle}},
		"PCIe in place of xGMI":   {on(1, 1), on(2, 1), []string{engineTitle}},
		"an engine for no engine": {on(1, 1), cost{counts: on(1, 1).counts}, []string{engineTitle}},
	} {
		if got := (comparison{gokfd: c.gokfd, hip: c.hip}).excesses(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
