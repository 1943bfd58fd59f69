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

// func carryWide(data *byte, n int, powers *[64]uint64) (lo, hi uint64)
//
// The first block starts before data, so that the last one ends with it. The mask
// keeps those bytes from being read. Registers from 16 up need no VZEROUPPER.
TEXT ·carryWide(SB), NOSPLIT, $0-40
	MOVQ       data+0(FP), SI
	MOVQ       n+8(FP), DX
	MOVQ       powers+16(FP), DI
	ADDQ       DX, SI
	ADDQ       $512, DI
	NEGQ       DX
	MOVQ       DX, CX
	ANDQ       $-64, DX            // where the block starts, counted from both ends
	MOVQ       $-1, AX
	SHLQ       CX, AX              // by the last six bits of CX
	KMOVQ      AX, K1
	VMOVDQU8.Z (SI)(DX*1), K1, Z17
	VPXORQ     Z16, Z16, Z16

block:
	VPCLMULQDQ $0x00, (DI)(DX*1), Z17, Z18
	VPCLMULQDQ $0x11, (DI)(DX*1), Z17, Z19
	VPTERNLOGQ $0x96, Z18, Z19, Z16        // the XOR of all three
	ADDQ       $64, DX
	JZ         done
	VMOVDQU64  (SI)(DX*1), Z17
	JMP        block

done:
	VEXTRACTI64X4 $1, Z16, Y17
	VPXORQ        Y17, Y16, Y16
	VEXTRACTI32X4 $1, Y16, X17
	VPXORQ        X17, X16, X16
	VMOVQ         X16, lo+24(FP)
	VPEXTRQ       $1, X16, hi+32(FP)
	RET
