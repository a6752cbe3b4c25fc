package check

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// relay has one bench write to an address, and another read the same memory.
func relay(writer *bench, written uint64, reader *bench, read uint64) error {
	if err := writer.launch("increment", written, writer.inAddr); err != nil {
		return err
	}
	if err := reader.launch("increment", reader.outAddr, read); err != nil {
		return err
	}
	return compare("both kernels completed", reader.out, patternPlus(2))
}

func probeDmabuf(r *rig) error {
	b, err := r.newBench()
	if err != nil {
		return err
	}
	if err := r.gpu.Process().CheckExport(); err != nil {
		return skip(err.Error())
	}
	original, err := r.gpu.Alloc(4*items, kfd.Device)
	if err != nil {
		return err
	}
	file, err := original.Export()
	if err != nil {
		return err
	}
	r.later(file.Close)
	imported, err := r.gpu.Import(file)
	if err != nil {
		return err
	}
	return relay(b, original.Addr(), b, imported.Addr())
}

func supported(gpus []*topology.GPU) []*topology.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(g *topology.GPU) bool { return !g.Supported() })
}

// linkedPair returns the first GPU that has a link to another, and that other.
func linkedPair(gpus []*topology.GPU) (from, to *topology.GPU) {
	gpus = supported(gpus)
	for _, from := range gpus {
		links, _ := from.Links() // one that cannot be read is none
		for _, to := range gpus {
			if to != from && slices.ContainsFunc(links, func(l topology.Link) bool { return l.To == to.ID }) {
				return from, to
			}
		}
	}
	return nil, nil
}

// benchOn is newBench for any GPU of the process.
func (r *rig) benchOn(node *topology.GPU) (*bench, error) {
	gpu, err := r.gpu.Process().Acquire(node)
	if err != nil {
		return nil, err
	}
	other := &rig{worker: r.worker, ctx: r.ctx, driver: r.driver, features: r.features, gpu: gpu, signals: signal.NewPool(gpu)}
	other.later(other.signals.Close)
	r.later(other.tidy)
	return other.newBench()
}

// share has one GPU write memory of its own, and another read it.
func (r *rig) share(owner, guest *topology.GPU, kind kfd.MemoryKind) error {
	if guest == nil {
		return errors.New("the second GPU has left the topology")
	}
	writer, err := r.benchOn(owner)
	if err != nil {
		return err
	}
	reader, err := r.benchOn(guest)
	if err != nil {
		return err
	}
	m, err := writer.gpu.Alloc(4*items, kind)
	if err != nil {
		return err
	}
	r.notef("node %d reads what node %d wrote", guest.ID, owner.ID)
	if err := m.MapTo(reader.gpu); err != nil {
		return fmt.Errorf("map node %d's %v on node %d: %w", owner.ID, kind, guest.ID, err)
	}
	return relay(writer, m.Addr(), reader, m.Addr())
}

func probeSharedHost(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	var guest *topology.GPU
	for _, g := range slices.Backward(supported(r.gpu.Process().System().GPUs)) {
		if g.GPUID != r.gpu.Info().GPUID {
			guest = g
		}
	}
	return r.share(r.gpu.Info(), guest, kfd.Host)
}

func probePeers(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	guest, owner := linkedPair(r.gpu.Process().System().GPUs)
	return r.share(owner, guest, kfd.Device)
}
