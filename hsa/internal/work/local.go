package work

import (
	"fmt"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
)

// An LDSError says that a launch's __local pointers do not fit.
type LDSError struct{ Need, Others, Limit uint64 }

func (e *LDSError) Error() string {
	return fmt.Sprintf("its __local arguments take %d bytes of LDS with their padding, and the device's limit of %d less the other %d leaves %d",
		e.Need, e.Limit, e.Others, e.Limit-e.Others)
}

// fitLocals adds to a range the LDS of the kernel's __local pointers.
func (k *Kernel) fitLocals(r *kernarg.Range, size func(arg int) uint64) error {
	others := uint64(k.lds + r.LDS)
	end := k.Args.PlaceLocals(nil, k.lds+r.LDS, size)
	if end > k.ldsLimit {
		return &LDSError{Need: end - others, Others: others, Limit: k.ldsLimit}
	}
	r.Locals = uint32(end - others)
	return nil
}

// writeLocals writes the offsets of __local pointers that fit.
func (k *Kernel) writeLocals(block []byte, r *kernarg.Range, size func(arg int) uint64) {
	k.Args.PlaceLocals(block, k.lds+r.LDS, size)
}
