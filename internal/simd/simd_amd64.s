#include "textflag.h"

// A test fills each lane of y with ones or zeros, from the 32 bytes at off(SI)
// and the arguments a and b, which are broadcast in Y14 and Y13.
#define OUTSIDE(SUB, GT, off, y) VMOVDQU (off)(SI), y; SUB Y14, y, y; GT Y13, y, y
#define INSIDE(CMP, off, y) VMOVDQU (off)(SI), y; CMP $0x1D, Y14, y, Y4; CMP $0x12, Y13, y, y; VPAND Y4, y, y

#define INT8(off, y) OUTSIDE(VPSUBB, VPCMPGTB, off, y)
#define INT16(off, y) OUTSIDE(VPSUBW, VPCMPGTW, off, y)
#define INT32(off, y) OUTSIDE(VPSUBD, VPCMPGTD, off, y)
#define INT64(off, y) OUTSIDE(VPSUBQ, VPCMPGTQ, off, y)
#define FLOAT32(off, y) INSIDE(VCMPPS, off, y)
#define FLOAT64(off, y) INSIDE(VCMPPD, off, y)

// LANESn tests the next 32 values of n bits, and leaves a bit for each in r.
// Packing works within 128-bit halves, hence the permutations.
#define LANES8(TEST, r) \
	TEST(0, Y0); VPMOVMSKB Y0, r; ADDQ $32, SI

#define LANES16(TEST, r) \
	TEST(0, Y0); TEST(32, Y1); VPACKSSWB Y1, Y0, Y0; \
	VPERMQ $0xD8, Y0, Y0; VPMOVMSKB Y0, r; ADDQ $64, SI

#define PACK4(TEST, off, y) \
	TEST(off, y); TEST(off+32, Y1); VPACKSSDW Y1, y, y; \
	TEST(off+64, Y2); TEST(off+96, Y1); VPACKSSDW Y1, Y2, Y2; \
	VPACKSSWB Y2, y, y; VPERMD y, Y12, y

#define LANES32(TEST, r) \
	PACK4(TEST, 0, Y0); VPMOVMSKB Y0, r; ADDQ $128, SI

#define LANES64(TEST, r) \
	PACK4(TEST, 0, Y0); PACK4(TEST, 128, Y3); VPACKSSWB Y3, Y0, Y0; \
	VPERMQ $0xD8, Y0, Y0; VPMOVMSKB Y0, r; ADDQ $256, SI

// BETWEEN is a whole kernel. flip is -1 if TEST finds the values outside.
#define BETWEEN(BROADCAST, LANES, TEST, flip) \
	MOVQ dst+0(FP), DI; MOVQ src+8(FP), SI; MOVQ words+16(FP), CX; \
	MOVQ a+24(FP), AX; VMOVQ AX, X14; BROADCAST X14, Y14; \
	MOVQ b+32(FP), AX; VMOVQ AX, X13; BROADCAST X13, Y13; \
	MOVQ $0x0703060205010400, AX; VMOVQ AX, X12; VPMOVZXBD X12, Y12; \
word: \
	LANES(TEST, AX); LANES(TEST, BX); \
	SHLQ $32, BX; ORQ BX, AX; XORQ $flip, AX; \
	MOVQ AX, (DI); ADDQ $8, DI; \
	DECQ CX; JNZ word; \
	VZEROUPPER; RET

// ONE stores the index of the lowest bit of AX, or rubbish if there is none.
#define ONE(off) TZCNTQ AX, DX; ADDL R8, DX; MOVL DX, off(R11); BLSRQ AX, AX

TEXT ·betweenInt8(SB), NOSPLIT, $0-40
	BETWEEN(VPBROADCASTB, LANES8, INT8, -1)

TEXT ·betweenInt16(SB), NOSPLIT, $0-40
	BETWEEN(VPBROADCASTW, LANES16, INT16, -1)

TEXT ·betweenInt32(SB), NOSPLIT, $0-40
	BETWEEN(VPBROADCASTD, LANES32, INT32, -1)

TEXT ·betweenInt64(SB), NOSPLIT, $0-40
	BETWEEN(VPBROADCASTQ, LANES64, INT64, -1)

TEXT ·betweenFloat32(SB), NOSPLIT, $0-40
	BETWEEN(VPBROADCASTD, LANES32, FLOAT32, 0)

TEXT ·betweenFloat64(SB), NOSPLIT, $0-40
	BETWEEN(VPBROADCASTQ, LANES64, FLOAT64, 0)

// Indexes are stored eight at a time whether or not the word has that many,
// since a branch on each bit would be mispredicted once a word.
TEXT ·ones(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), R9
	SUBQ $64, R9
	MOVQ bitmap_base+24(FP), SI
	MOVQ bitmap_len+32(FP), R10
	MOVL base+48(FP), R8
	XORQ BX, BX // indexes written
	XORQ CX, CX // words read

word:
	CMPQ CX, R10
	JGE  done
	CMPQ BX, R9
	JGT  done
	MOVQ (SI)(CX*8), AX
	LEAQ (DI)(BX*4), R11
	POPCNTQ AX, DX
	ADDQ DX, BX

eight:
	ONE(0); ONE(4); ONE(8); ONE(12); ONE(16); ONE(20); ONE(24); ONE(28)
	LEAQ 32(R11), R11
	JNZ  eight
	ADDL $64, R8
	INCQ CX
	JMP  word

done:
	MOVQ BX, written+56(FP)
	MOVQ CX, words+64(FP)
	RET
