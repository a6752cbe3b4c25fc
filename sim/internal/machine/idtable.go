package machine

// idTable hands out the lowest free id, as the kernel does, so that a stale id
// soon names a stranger.
type idTable[T any] struct {
	items map[uint32]T
	first uint32 // no id below it is free
}

func newIDTable[T any](first uint32) idTable[T] { return idTable[T]{make(map[uint32]T), first} }

// next returns the id that add would use.
func (t *idTable[T]) next() uint32 {
	for {
		if _, used := t.items[t.first]; !used {
			return t.first
		}
		t.first++
	}
}

func (t *idTable[T]) add(v T) uint32 {
	id := t.next()
	t.items[id] = v
	return id
}

func (t *idTable[T]) remove(id uint32) {
	delete(t.items, id)
	t.first = min(t.first, id)
}
