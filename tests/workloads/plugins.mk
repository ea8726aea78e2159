# SPDX-License-Identifier: MIT OR Apache-2.0

all: $(O)/first.so $(O)/second.so

$(O)/plugins: LDFLAGS := -Wl,--build-id

$(O)/%.so: plugins.c | $(O)
	$(CC) $(CFLAGS) -DWORK=$*_work -shared -fPIC -Wl,--build-id -o $@ $<
