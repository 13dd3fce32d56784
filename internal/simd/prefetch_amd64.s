#include "textflag.h"

// One line in each KiB, of the first four, is enough to set the CPU's own
// prefetcher going.
//
// func Prefetch(b []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), SI
	MOVQ b_len+8(FP), CX
	XORL AX, AX

next:
	PREFETCHT0 (SI)(AX*1)
	ADDQ       $1024, AX
	CMPQ       AX, CX
	JAE        done
	CMPQ       AX, $4096
	JB         next

done:
	RET
