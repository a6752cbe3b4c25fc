package work

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/inparts"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
)

// A copier is an SDMA queue. The device's streams share it, except that one whose
// copies wait there keeps it to itself until they no longer do.
type copier struct {
	engine
	channel *channel
	lasting bool // no trim gives it back
	sdma    *queue.SDMA
	last    atomic.Pointer[fence]

	mu      sync.Mutex // guards the rest, the engine's fences and the producer's side of sdma
	closed  bool
	awaited frontier // what its copies wait for
	client  *Stream  // whose copies those are
	filling bool     // it has a copy in parts, and not yet the last of them
}

// inParts describes a copy whose source is still being filled. Once it is submitted,
// the first part runs, and each further one after a [copier.proceed].
type inParts struct {
	size   int     // of each but the last
	copier *copier // that has taken the copy
}

// nobody keeps a copier that is to take no stream's copy.
var nobody = new(Stream)

// These say that another stream, or a trim, got to a copier first.
var (
	errCopierTaken   = errors.New("the SDMA queue is taken")
	errCopierTrimmed = errors.New("the SDMA queue has been given back")
)

// A fullError says that a copier's ring has no room until a fence has finished.
type fullError struct{ oldest *fence }

func (*fullError) Error() string { return "the SDMA queue is full" }

// keptBy returns the stream whose work the copier may be waiting for, or nil.
func (c *copier) keptBy() *Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.keeper()
}

// keeper is keptBy with the lock held.
func (c *copier) keeper() *Stream {
	if c.filling {
		return nobody
	}
	c.awaited = c.awaited.unfinished()
	if len(c.awaited) == 0 {
		c.client = nil
	}
	return c.client
}

// refusal returns why the copier takes no copy of a stream, or nil. The lock is held.
func (c *copier) refusal(client *Stream) error {
	switch keeper := c.keeper(); {
	case c.closed && c.dev.stopped():
		return errStopped
	case c.closed:
		return errCopierTrimmed
	case keeper != nil && keeper != client:
		return errCopierTaken
	}
	return nil
}

// submit starts a stream's copy after some fences, with a signal that it then owns.
// parts is nil if all the source is there.
func (c *copier) submit(client *Stream, dst, src Region, parts *inParts, after []*fence, done *signal.Signal) (*fence, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(client); err != nil {
		done.Free()
		return nil, err
	}
	c.retire()
	var holds []*fence
	for _, f := range after {
		if f != nil && f.engine != &c.engine { // as in HIP, a queue's own order needs no wait
			holds = holdUnfinished(holds, f)
		}
	}
	command := queue.Copy{Dst: dst.Addr, Src: src.Addr, Size: uint64(dst.Size()), Done: done, Timed: c.dev.system.timeline != nil}
	for _, f := range holds {
		command.After = append(command.After, f.signal)
	}
	if parts != nil {
		parts.copier = c
	}
	if err := c.push(command, parts); err != nil {
		releaseAll(holds)
		done.Free()
		return nil, err
	}
	c.filling = parts != nil && parts.size < dst.Size()
	for _, f := range holds {
		c.awaited, c.client = c.awaited.with(f), client
	}
	f := &fence{holds: holds}
	c.arm(f, done)
	c.last.Store(f)
	return f, nil
}

// proceed lets the next part of a copy run.
func (c *copier) proceed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.filling = !c.closed && inparts.Continue(c.sdma)
}

func (c *copier) push(command queue.Copy, parts *inParts) (err error) {
	var started bool
	if parts == nil {
		started, err = c.sdma.TrySubmit(command)
	} else {
		started, err = inparts.TrySubmit(c.sdma, command, uint64(parts.size))
	}
	switch {
	case started || err != nil:
		return err
	case c.oldest == nil:
		return errors.New("the GPU completed its copies and did not advance the queue's read index")
	}
	return &fullError{c.oldest}
}

func (c *copier) retire() {
	for c.oldestHasFinished() {
		c.retireOldest()
	}
}

// close ends the taking of copies. The lock is held.
func (c *copier) close() {
	c.closed = true
	c.channel.copiers.remove(c)
}

// trim gives the queue back if it is idle.
func (c *copier) trim() error {
	c.mu.Lock()
	c.retire()
	read, write := c.sdma.Indices() // an interrupt follows the last signal
	idle := c.oldest == nil && read == write
	if idle {
		c.close()
	}
	c.mu.Unlock()
	if !idle {
		return nil
	}
	return c.shutDown()
}

// shutDown takes the queue off the GPU, and drops its work. If the driver refuses,
// the copier stays listed for another try.
func (c *copier) shutDown() error {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	err := c.sdma.Close()
	if !c.sdma.KFD().Destroyed() {
		return err
	}
	c.destroyed.Store(true)
	c.dev.copiers.live.remove(c)
	return err
}
