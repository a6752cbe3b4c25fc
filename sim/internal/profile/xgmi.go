package profile

import "slices"

// boardEngines holds the SDMA engine that Linux recommends from each socket of a
// board of eight to each other (kfd_set_recommended_sdma_engines).
var boardEngines = [8][8]uint64{
	{0, 14, 12, 2, 4, 8, 10, 6},
	{14, 0, 2, 10, 8, 4, 6, 12},
	{10, 2, 0, 12, 14, 6, 4, 8},
	{2, 12, 10, 0, 6, 14, 8, 4},
	{4, 8, 14, 6, 0, 10, 12, 2},
	{8, 4, 6, 14, 12, 0, 2, 10},
	{10, 6, 4, 8, 12, 2, 0, 14},
	{6, 12, 8, 4, 2, 10, 14, 0},
}

// xgmiLink returns the link between two nodes of a hive.
func xgmiLink(nodes []*node, from, to int, minor uint32) record {
	const boardXGMIEngines = 14
	chip := nodes[from].chip
	hive := slices.DeleteFunc(slices.Clone(nodes[1:]), func(n *node) bool { return n.chip.name != chip.name })
	bandwidth, width := chip.numbers["xgmi_bandwidth"], uint64(1)
	if len(hive) == 2 {
		width = max(chip.numbers["xgmi_pair_links"], 1)
	}
	l := link(linkXGMI, from, to, weightXGMI, width*bandwidth, linkEnabled)
	l.set("min_bandwidth", bandwidth)
	if minor < DefaultMinor {
		return l
	}
	engines := chip.numbers["num_sdma_xgmi_engines"]
	recommended := uint64(1<<engines-1) << chip.numbers["num_sdma_engines"]
	if len(hive) == len(boardEngines) && engines >= boardXGMIEngines {
		recommended = 1 << boardEngines[slices.Index(hive, nodes[from])][slices.Index(hive, nodes[to])]
	}
	l.set("recommended_sdma_engine_id_mask", recommended)
	return l
}
