#include "textflag.h"

// func addDense(sums *[4096]byte, dense *nibbles, table *[16]byte)
TEXT ·addDense(SB), NOSPLIT, $0-24
	MOVQ           sums+0(FP), DI
	MOVQ           dense+8(FP), SI
	MOVQ           table+16(FP), AX
	VBROADCASTI128 (AX), Y0
	MOVL           $15, AX
	VMOVD          AX, X1
	VPBROADCASTB   X1, Y1
	XORQ           CX, CX

loop:
	VMOVDQU  (SI)(CX*1), Y2
	VPSRLW   $4, Y2, Y3
	VPAND    Y1, Y2, Y2
	VPAND    Y1, Y3, Y3
	VPSHUFB  Y2, Y0, Y2
	VPSHUFB  Y3, Y0, Y3
	VPADDUSB (DI)(CX*1), Y2, Y2
	VPADDUSB 2048(DI)(CX*1), Y3, Y3
	VMOVDQU  Y2, (DI)(CX*1)
	VMOVDQU  Y3, 2048(DI)(CX*1)
	ADDQ     $32, CX
	CMPQ     CX, $2048
	JB       loop
	VZEROUPPER
	RET

// func drainAVX2(sums *[4096]byte, full *[64]uint64) bool
TEXT ·drainAVX2(SB), NOSPLIT, $0-17
	MOVQ     sums+0(FP), SI
	MOVQ     full+8(FP), DI
	VPXOR    Y0, Y0, Y0
	VPCMPEQB Y1, Y1, Y1
	XORQ     CX, CX
	XORL     DX, DX

loop:
	VPCMPEQB  (SI)(CX*8), Y1, Y2
	VPCMPEQB  32(SI)(CX*8), Y1, Y3
	VMOVDQU   Y0, (SI)(CX*8)
	VMOVDQU   Y0, 32(SI)(CX*8)
	VPMOVMSKB Y2, AX
	VPMOVMSKB Y3, BX
	MOVL      AX, (DI)(CX*1)
	MOVL      BX, 4(DI)(CX*1)
	ORL       AX, DX
	ORL       BX, DX
	ADDQ      $8, CX
	CMPQ      CX, $512
	JB        loop
	TESTL     DX, DX
	SETNE     ret+16(FP)
	VZEROUPPER
	RET
