// SPDX-License-Identifier: MIT OR Apache-2.0
//
// loop N: runs N instructions in `spin`, and fewer than 100 elsewhere.

	.text
	.globl	_start
	.type	_start, %function
_start:
	ldr	x1, [sp, #16]
	mov	x0, #0
	mov	x3, #10
1:	ldrb	w2, [x1], #1
	cbz	w2, 2f
	sub	w2, w2, #'0'
	madd	x0, x0, x3, x2
	b	1b
2:	bl	spin
	mov	x0, #0
	mov	x8, #93			// exit
	svc	#0
	.size	_start, . - _start

	.globl	spin
	.type	spin, %function
spin:
	subs	x0, x0, #2
	b.gt	spin
	ret
	.size	spin, . - spin
