package work

import (
	"slices"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd/topology"
)

const (
	// maxSmallPeerCopy is the largest copy between GPUs for which HIP takes a kernel
	// (ROC_P2P_SDMA_SIZE).
	maxSmallPeerCopy = 1 << 20
	// maxGang bounds the engines that share a copy. Only gfx90a has links as wide,
	// and it has no more engines. Each takes one of a ring's spare signals.
	maxGang = 3
)

// A route is the channels that share a copy. With none, a kernel does it.
type route []*channel

// routes are the ways out of a GPU.
type routes struct {
	// As in ROCr, uploads have a channel to themselves, so that the bus works in
	// both directions at once. Peers on PCIe share that of downloads.
	uploads, downloads route
	xgmi               []*channel // one for each such engine
	peers              list[*peerRoute]

	planning turn // held while a peer's route is worked out; guards nextXGMI
	nextXGMI int
}

type peerRoute struct {
	peer *Device
	route
}

func (rs *routes) init(node *topology.GPU) {
	rs.uploads = route{{config: queue.Config{Uploads: true}}}
	rs.downloads = route{{}}
	rs.planning = newTurn()
	first := node.Properties.Int("num_sdma_engines")
	for i := range node.Properties.Int("num_sdma_xgmi_engines") {
		rs.xgmi = append(rs.xgmi, &channel{config: queue.Config{XGMIEngine: first + i}})
	}
}

// routeOf follows HIP's KernelBlitManager::copyBuffer.
func (d *Device) routeOf(limit Limit, dst, src Region) (route, error) {
	switch {
	case d.system.config.NoSDMA || d.chip.NoSDMA || !dst.Dense() || !src.Dense():
		return nil, nil
	case dst.Alloc.Host():
		return d.routes.downloads, nil
	case src.Alloc.Host():
		return d.routes.uploads, nil
	case !betweenGPUs(dst, src) || dst.Size() <= maxSmallPeerCopy:
		return nil, nil
	case dst.Alloc.GPU() == d.memory:
		return d.routeTo(limit, d.system.deviceOf(src.Alloc.GPU()))
	}
	return d.routeTo(limit, d.system.deviceOf(dst.Alloc.GPU()))
}

// routeTo returns the route of large copies to and from a peer.
func (d *Device) routeTo(limit Limit, peer *Device) (route, error) {
	rs := &d.routes
	if known := rs.known(peer); known != nil {
		return known, nil
	}
	if err := d.system.take(limit, rs.planning, "a route to another GPU"); err != nil {
		return nil, err
	}
	defer rs.planning.release()
	if rs.known(peer) == nil {
		rs.peers.add(&peerRoute{peer, d.planRoute(peer.gpu.Info())})
	}
	return rs.known(peer), nil
}

func (rs *routes) known(peer *Device) route {
	for _, r := range rs.peers.all() {
		if r.peer == peer {
			return r.route
		}
	}
	return nil
}

// planRoute follows ROCr's GpuAgent::DmaCopy: the one engine that the link
// recommends, or else as many as fill the link, handed out in turn.
func (d *Device) planRoute(peer *topology.GPU) route {
	rs, node := &d.routes, d.gpu.Info()
	hive := node.Properties.Uint("hive_id")
	if hive == 0 || hive != peer.Properties.Uint("hive_id") || len(rs.xgmi) == 0 {
		return rs.downloads
	}
	link := linkTo(node, peer.ID)
	recommended := link.Properties.Uint("recommended_sdma_engine_id_mask")
	for _, ch := range rs.xgmi {
		if recommended == 1<<ch.config.XGMIEngine {
			return route{ch}
		}
	}
	var gang route
	for range min(d.enginesToFill(link), len(rs.xgmi), maxGang) {
		gang = append(gang, rs.xgmi[rs.nextXGMI%len(rs.xgmi)])
		rs.nextXGMI++
	}
	return gang
}

// linkTo returns the zero link if the topology shows none, or cannot be read.
func linkTo(node *topology.GPU, to int) topology.Link {
	links, _ := node.Links() // any xGMI engine reaches any peer
	i := slices.IndexFunc(links, func(l topology.Link) bool { return l.To == to })
	if i < 0 {
		return topology.Link{}
	}
	return links[i]
}

// enginesToFill returns how many engines it takes to use all of a link's bandwidth.
func (d *Device) enginesToFill(link topology.Link) int {
	const withinSocket, direct, betweenPartitions = 13, 15, 41 // the weights of xGMI links
	switch link.Weight {
	case direct:
		if perEngine := link.Properties.Int("min_bandwidth"); perEngine > 0 {
			return max(link.MaxBandwidth/perEngine, 1)
		}
	case withinSocket, betweenPartitions:
		if d.cpuIsOnXGMI() { // an APU
			return 2
		}
	}
	return 1
}
