// SPDX-License-Identifier: MIT OR Apache-2.0

// A Go program, which keeps its functions' names when it is stripped.
package main

var total int

//go:noinline
func count(n int) {
	for i := range n {
		total += i
	}
}

func main() { count(1000) }
