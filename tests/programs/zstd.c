// SPDX-License-Identifier: MIT OR Apache-2.0
/* Compresses the first MiB of a file at each level, and back again: zstd FILE LEVEL... */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

static char plain[1 << 20], packed[2 << 20];

int main(int argc, char **argv)
{
	FILE *file = argc > 2 ? fopen(argv[1], "r") : NULL;

	if (!file)
		errx(2, "usage: zstd FILE LEVEL...");

	size_t size = fread(plain, 1, sizeof(plain), file);

	for (int i = 2; i < argc; i++) {
		size_t length = ZSTD_compress(packed, sizeof(packed), plain, size, atoi(argv[i]));

		if (ZSTD_decompress(plain, sizeof(plain), packed, length) != size)
			errx(1, "level %s does not give the file back", argv[i]);
	}
	return 0;
}
