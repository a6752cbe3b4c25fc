#include "textflag.h"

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

next:
	// PREFETCHW 1024(DI), which Go's assembler lacks. The GPU last wrote those slots.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x8f; LONG $1024

	MOVL   (SI), AX
	MOVUPS 4(SI), X0
	MOVUPS 16(SI), X1
	MOVUPS 32(SI), X2
	MOVUPS 48(SI), X3
	MOVUPS X0, 4(DI)
	MOVUPS X1, 16(DI)
	MOVUPS X2, 32(DI)
	MOVUPS X3, 48(DI)
	MOVL   AX, (DI)
	ADDQ   $64, SI
	ADDQ   $64, DI
	DECQ   CX
	JNZ    next
	RET

TEXT ·ReadBack(SB), NOSPLIT, $0-9
	MOVQ last+0(FP), AX
	MOVB value+8(FP), BX
	SFENCE
	MOVB BX, (AX)
	MFENCE
	MOVB (AX), BX
	RET
