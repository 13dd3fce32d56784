#include "textflag.h"

// The CRC32 instruction and the carry-less multiplier are separate units, and
// each manages about 8 bytes a cycle on three independent chains. So three
// blocks go through one while three go through the other.

// CRC adds the 32 bytes at block+CX to sum.
#define CRC(block, sum) \
	CRC32Q 0(block)(CX*1), sum;  \
	CRC32Q 8(block)(CX*1), sum;  \
	CRC32Q 16(block)(CX*1), sum; \
	CRC32Q 24(block)(CX*1), sum

// FOLD adds the 32 bytes at block+CX to rest, which stays 32 bytes that have
// the same remainder as all of the block so far.
#define FOLD(block, rest) \
	VPCLMULQDQ $0x00, Y3, rest, Y4;   \
	VPCLMULQDQ $0x11, Y3, rest, rest; \
	VPXOR      (block)(CX*1), Y4, Y4; \
	VPXOR      Y4, rest, rest

// STORE finishes a lane's sum.
#define STORE(sum, lane) \
	NOTL sum; \
	MOVL sum, (4*lane)(DI)

// REDUCE finishes a folded lane, by way of the stack at SI.
#define REDUCE(rest, lane) \
	VMOVDQU rest, (SI); \
	XORL    AX, AX;     \
	CRC(SI, AX);        \
	STORE(AX, lane)

// func sumLanes(sums *[lanes]uint32, blocks *[lanes][]byte, n int, foldBy *[2]uint64)
TEXT ·sumLanes(SB), NOSPLIT, $32-32
	MOVQ           blocks+8(FP), SI
	MOVQ           (0*24)(SI), R8
	MOVQ           (1*24)(SI), R9
	MOVQ           (2*24)(SI), R10
	MOVQ           (3*24)(SI), R11
	MOVQ           (4*24)(SI), R12
	MOVQ           (5*24)(SI), R13
	MOVQ           n+16(FP), DI
	MOVQ           foldBy+24(FP), SI
	VBROADCASTI128 (SI), Y3

	// A CRC starts from all ones, which is to invert the first four bytes.
	MOVL  $0xFFFFFFFF, AX
	MOVL  AX, BX
	MOVL  AX, DX
	VMOVD AX, X4
	VPXOR (R11), Y4, Y0
	VPXOR (R12), Y4, Y1
	VPXOR (R13), Y4, Y2
	XORL  CX, CX
	JMP   crc

fold:
	FOLD(R11, Y0)
	FOLD(R12, Y1)
	FOLD(R13, Y2)

crc:
	CRC(R8, AX)
	CRC(R9, BX)
	CRC(R10, DX)
	ADDQ $32, CX
	CMPQ CX, DI
	JB   fold

	MOVQ sums+0(FP), DI
	STORE(AX, 0)
	STORE(BX, 1)
	STORE(DX, 2)
	LEAQ rest-32(SP), SI
	XORL CX, CX
	REDUCE(Y0, 3)
	REDUCE(Y1, 4)
	REDUCE(Y2, 5)
	VZEROUPPER
	RET
