#include "textflag.h"

// The barriers are those of Linux's dma_wmb, dma_rmb, wmb and mb.
#define OSHLD $1
#define OSHST $2
#define ST    $14
#define SY    $15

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

TEXT ·ring(SB), NOSPLIT|NOFRAME, $0-33
	MOVD writePointer+0(FP), R0
	MOVD index+8(FP), R1
	MOVD doorbell+16(FP), R2
	MOVD value+24(FP), R3
	MOVD $1, R4
	MOVB R4, rung+32(FP)
	DMB  OSHST
	MOVD R1, (R0)
	DSB  ST
	JMP  ·storeDoorbell(SB)

TEXT ·storeDoorbell(SB), NOSPLIT|NOFRAME, $0-33
	MOVD R3, (R2)
	RET

TEXT ·lostDoorbell(SB), NOSPLIT|NOFRAME, $0-33
	MOVB ZR, rung+32(FP)
	RET

TEXT ·Load64(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD (R0), R0
	DMB  OSHLD
	MOVD R0, ret+8(FP)
	RET

TEXT ·CopyPackets(SB), NOSPLIT, $0-24
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	MOVD n+16(FP), R2

next:
	LDPW (R1), (R3, R4)
	MOVD 8(R1), R5
	LDP  16(R1), (R6, R7)
	LDP  32(R1), (R8, R9)
	LDP  48(R1), (R10, R11)
	MOVW R4, 4(R0)
	MOVD R5, 8(R0)
	STP  (R6, R7), 16(R0)
	STP  (R8, R9), 32(R0)
	STP  (R10, R11), 48(R0)
	DMB  OSHST
	MOVW R3, (R0)
	ADD  $64, R1
	ADD  $64, R0
	SUB  $1, R2
	CBNZ R2, next
	RET

TEXT ·ReadBack(SB), NOSPLIT, $0-9
	MOVD  last+0(FP), R0
	MOVBU value+8(FP), R1
	DSB   ST
	MOVB  R1, (R0)
	DSB   SY
	MOVBU (R0), R1
	DSB   SY
	RET
