#include "textflag.h"

// PREFETCHW offset(DI)(CX*1), which Go's assembler lacks.
#define PREFETCHW(offset) LONG $0x0f8c0d0f; LONG $offset

// Cached memory keeps the order of plain loads and stores. ROCr, too, fences
// only before the doorbell (AqlQueue::StoreRelaxed).

TEXT ·Store32(SB), NOSPLIT, $0-12
	MOVQ p+0(FP), AX
	MOVL v+8(FP), BX
	MOVL BX, (AX)
	RET

TEXT ·Store64(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ v+8(FP), BX
	MOVQ BX, (AX)
	RET

TEXT ·ring(SB), NOSPLIT|NOFRAME, $0-33
	MOVQ writePointer+0(FP), AX
	MOVQ index+8(FP), BX
	MOVQ doorbell+16(FP), CX
	MOVQ value+24(FP), DX
	MOVB $1, rung+32(FP)
	MOVQ BX, (AX)
	SFENCE
	JMP  ·storeDoorbell(SB)

TEXT ·storeDoorbell(SB), NOSPLIT|NOFRAME, $0-33
	MOVQ DX, (CX)
	RET

TEXT ·lostDoorbell(SB), NOSPLIT|NOFRAME, $0-33
	MOVB $0, rung+32(FP)
	RET

TEXT ·Load64(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ (AX), AX
	MOVQ AX, ret+8(FP)
	RET

TEXT ·CopyPackets(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

	// CX counts bytes up to 0, from the ends of both.
	SHLQ $6, CX
	ADDQ CX, SI
	ADDQ CX, DI
	NEGQ CX

next:
	PREFETCHW(1024) // the GPU last wrote those slots

	MOVL   (SI)(CX*1), AX
	MOVUPS 4(SI)(CX*1), X0
	MOVUPS 16(SI)(CX*1), X1
	MOVUPS 32(SI)(CX*1), X2
	MOVUPS 48(SI)(CX*1), X3
	MOVUPS X0, 4(DI)(CX*1)
	MOVUPS X1, 16(DI)(CX*1)
	MOVUPS X2, 32(DI)(CX*1)
	MOVUPS X3, 48(DI)(CX*1)
	MOVL   AX, (DI)(CX*1)
	ADDQ   $64, CX
	JNZ    next
	RET

TEXT ·PrefetchAhead(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ slot+0(FP), DI
	XORL CX, CX
	PREFETCHW(1024)
	MOVQ block+8(FP), DI
	MOVQ size+16(FP), CX
	SHLQ $2, CX
	PREFETCHW(0)
	PREFETCHW(64)
	RET

TEXT ·ReadBack(SB), NOSPLIT, $0-9
	MOVQ last+0(FP), AX
	MOVB value+8(FP), BX
	SFENCE
	MOVB BX, (AX)
	MFENCE
	MOVB (AX), BX
	RET
