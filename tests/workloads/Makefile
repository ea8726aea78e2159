# SPDX-License-Identifier: MIT OR Apache-2.0
#
# Every NAME.c and NAME.S here becomes the guest's /bin/NAME. A NAME.mk can add rules.

$(if $(O),,$(error give the output folder as O=; scripts/vm does))
CC := aarch64-linux-gnu-gcc
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -fno-omit-frame-pointer -I../../src/uapi
# perf unwinds only through an index of the tables, which a static link leaves out.
LDFLAGS := -static -Wl,--build-id,--eh-frame-hdr
HEADERS := $(wildcard *.h) ../../src/uapi/pmi_samples.h
PROGRAMS := $(basename $(wildcard *.c *.S))

all:
include $(wildcard *.mk)
all: $(addprefix $(O)/,$(PROGRAMS))

$(O)/%: %.c $(HEADERS) | $(O)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $<

$(O)/%: %.S | $(O)
	$(CC) -g -nostdlib $(LDFLAGS) -o $@ $<

$(O):
	mkdir -p $@

.DELETE_ON_ERROR:
.PHONY: all
