#include "textflag.h"

// The barriers are those of Linux's dma_wmb, dma_rmb and wmb.
#define OSHLD $1
#define OSHST $2
#define ST    $14

TEXT ·Store32(SB), NOSPLIT, $0-12
	MOVD  p+0(FP), R0
	MOVWU v+8(FP), R1
	DMB   OSHST
	MOVW  R1, (R0)
	RET

TEXT ·Store64(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD v+8(FP), R1
	DMB  OSHST
	MOVD R1, (R0)
	RET

TEXT ·Ring(SB), NOSPLIT, $0-32
	MOVD writePointer+0(FP), R0
	MOVD index+8(FP), R1
	MOVD doorbell+16(FP), R2
	MOVD value+24(FP), R3
	DMB  OSHST
	MOVD R1, (R0)
	DSB  ST
	MOVD R3, (R2)
	RET

TEXT ·Load64(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD (R0), R0
	DMB  OSHLD
	MOVD R0, ret+8(FP)
	RET
