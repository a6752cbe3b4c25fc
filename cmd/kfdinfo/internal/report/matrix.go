package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/gokfd/gokfd/kfd/topology"
)

// widestMatrix is the most cards whose matrix a terminal can show.
const widestMatrix = 16

// A card is the visible partitions of one device, which share its links.
type card struct {
	first   *topology.GPU
	indices []int
}

// cards groups the GPUs, and maps each one's node to its card's position.
func (r *Report) cards() (cards []*card, ofNode map[int]int) {
	ofNode, byKey := map[int]int{}, map[cardKey]int{}
	for i, g := range r.GPUs {
		key := cardOf(g.Node)
		if _, ok := byKey[key]; !ok {
			byKey[key] = len(cards)
			cards = append(cards, &card{first: g})
		}
		ofNode[g.ID] = byKey[key]
		cards[byKey[key]].indices = append(cards[byKey[key]].indices, i)
	}
	return cards, ofNode
}

// linkMatrix shows how each card reaches each other one. Links to hidden GPUs
// are left out.
func (r *Report) linkMatrix(w io.Writer) error {
	cards, ofNode := r.cards()
	if len(cards) < 2 {
		return nil
	}
	fmt.Fprint(w, "\nLinks, as bus/hops/GB per second")
	if len(cards) < len(r.GPUs) {
		fmt.Fprint(w, ", with the partitions of a card together")
	}
	t := table(w)
	fmt.Fprint(t, ":\nGPU")
	if len(cards) <= widestMatrix {
		for _, c := range cards {
			fmt.Fprint(t, "\t", ranges(c.indices))
		}
	}
	for i, c := range cards {
		cells := map[int]string{i: "."}
		var list grouping
		links, absent := read(r, c.first.Links), "none"
		if p := c.first.Properties; len(links) < p.Int("io_links_count")+p.Int("p2p_links_count") {
			absent = "?" // the capture is partial
		}
		for _, l := range links {
			if j, ok := ofNode[l.To]; ok && cells[j] == "" && l.Flags&topology.LinkNoPeerDMA == 0 {
				cells[j] = fmt.Sprintf("%v/%d/%s", l.Type, hops(l), bandwidth(l))
				list.add(cells[j], j)
			}
		}
		fmt.Fprint(t, "\n", ranges(c.indices))
		if len(cards) > widestMatrix {
			fmt.Fprint(t, "\t", cmp.Or(linkCounts(list), absent))
			continue
		}
		for j := range cards {
			fmt.Fprint(t, "\t", cmp.Or(cells[j], absent))
		}
	}
	fmt.Fprintln(t)
	return t.Flush()
}

// linkCounts stands in for a row of a matrix that would be too wide.
func linkCounts(list grouping) string {
	var parts []string
	for _, text := range list.texts {
		n := len(list.numbers[text])
		parts = append(parts, fmt.Sprintf("%s to %d %s", text, n, plural(n, "card")))
	}
	return strings.Join(parts, ", ")
}
