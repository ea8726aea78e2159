// SPDX-License-Identifier: MIT OR Apache-2.0
//
// A short program for tracing: branches that depend on data, calls, and exclusive loops. It fits in
// one page and touches only the stack, so that no page fault repeats an instruction.

	.text
	.globl	_start
	.type	_start, %function
_start:
	mov	x19, #27
	mov	x20, sp
1:	mov	x0, x19
	bl	collatz
	mov	x19, x0
	bl	increment
	cmp	x19, #1
	b.ne	1b
	mov	x0, #0
	mov	x8, #93			// exit
	svc	#0
	.size	_start, . - _start

	.type	collatz, %function
collatz:
	tbnz	x0, #0, 1f
	lsr	x0, x0, #1
	ret
1:	add	x0, x0, x0, lsl #1
	add	x0, x0, #1
	ret
	.size	collatz, . - collatz

	.type	increment, %function
increment:
	ldxr	x1, [x20]
	add	x1, x1, #1
	stxr	w2, x1, [x20]
	cbnz	w2, increment
	ret
	.size	increment, . - increment
