//go:build !purego

#include "textflag.h"

// func carry(data *byte, blocks int, mask *[2]uint64, powers *uint64) (lo, hi uint64)
TEXT ·carry(SB), NOSPLIT, $0-48
	MOVQ  data+0(FP), SI
	MOVQ  blocks+8(FP), CX
	MOVQ  mask+16(FP), AX
	MOVQ  powers+24(FP), DI
	PXOR  X0, X0
	MOVOU (SI), X1
	MOVOU (AX), X2
	PAND  X2, X1

block:
	MOVOU     (DI), X2
	MOVO      X1, X3
	PCLMULQDQ $0x00, X2, X1
	PCLMULQDQ $0x11, X2, X3
	PXOR      X3, X1
	PXOR      X1, X0
	DECQ      CX
	JZ        done
	ADDQ      $16, SI
	ADDQ      $16, DI
	MOVOU     (SI), X1
	JMP       block

done:
	MOVQ   X0, lo+32(FP)
	PSRLDQ $8, X0
	MOVQ   X0, hi+40(FP)
	RET
