// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Runs 3 million instructions in `first` and 1 million in `second`, five times over.

	.macro	function name
	.globl	\name
	.type	\name, %function
\name:
	subs	x0, x0, #2
	b.gt	\name
	ret
	.size	\name, . - \name
	.endm

	.text
	.globl	_start
_start:
	mov	x19, #5
1:	ldr	x0, =3000000
	bl	first
	ldr	x0, =1000000
	bl	second
	subs	x19, x19, #1
	b.gt	1b
	mov	x0, #0
	mov	x8, #93			// exit
	svc	#0

	function first
	function second
