// SPDX-License-Identifier: MIT OR Apache-2.0
//
// loop32: an Armv7 program that runs 30 million instructions in `in_arm`, then 10 million in
// `in_thumb`.

	.syntax	unified
	.text
	.arm
	.globl	_start
	.type	_start, %function
_start:
	ldr	r0, =30000000
	bl	in_arm
	ldr	r0, =10000000
	blx	in_thumb
	mov	r7, #1			// exit, with the 0 that is left in r0
	svc	#0
	.ltorg
	.size	_start, . - _start

	.type	in_arm, %function
in_arm:
	subs	r0, r0, #2
	bgt	in_arm
	bx	lr
	.size	in_arm, . - in_arm

	.thumb
	.type	in_thumb, %function
in_thumb:
	subs	r0, r0, #2
	bgt	in_thumb
	bx	lr
	.size	in_thumb, . - in_thumb
