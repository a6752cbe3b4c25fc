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

TEXT ·Ring(SB), NOSPLIT, $0-32
	MOVQ writePointer+0(FP), AX
	MOVQ index+8(FP), BX
	MOVQ doorbell+16(FP), CX
	MOVQ value+24(FP), DX
	MOVQ BX, (AX)
	SFENCE
	MOVQ DX, (CX)
	RET

TEXT ·Load64(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ (AX), AX
	MOVQ AX, ret+8(FP)
	RET
