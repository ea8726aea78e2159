# SPDX-License-Identifier: MIT OR Apache-2.0
#
# The C example becomes the guest's /bin/read_samples.

PROGRAMS += read_samples

$(O)/read_samples: ../../tools/examples/read_samples.c $(HEADERS) | $(O)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $<
