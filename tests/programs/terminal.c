// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Uses a command on a terminal of 100 by 24: terminal [TEXT KEYS]... -- COMMAND...
 *
 * For each pair it waits until TEXT is drawn, asking with Ctrl-L for a whole screen whenever the
 * command is quiet, and then types KEYS. It prints all that was drawn, with a zero byte before
 * each KEYS, and exits as the command did.
 */
#include <err.h>
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char drawn[1 << 24];
static size_t length;

/* Returns 0 if the command is quiet, and -1 if it has closed the terminal. */
static int watch(int terminal)
{
	struct pollfd ready = { .fd = terminal, .events = POLLIN };

	if (!poll(&ready, 1, 30))
		return 0;

	ssize_t more = read(terminal, drawn + length, sizeof(drawn) - length);

	if (more <= 0)
		return -1;
	length += more;
	return 1;
}

static void type(int terminal, const char *keys)
{
	if (write(terminal, keys, strlen(keys)) < 0)
		err(1, "cannot type");
}

int main(int argc, char **argv)
{
	struct winsize size = { .ws_row = 24, .ws_col = 100 };
	int end = 1, terminal, status, state = 0;

	while (end < argc && strcmp(argv[end], "--"))
		end += 2;
	if (end + 1 >= argc)
		errx(2, "usage: terminal [TEXT KEYS]... -- COMMAND...");
	if (!forkpty(&terminal, NULL, NULL, &size)) {
		execvp(argv[end + 1], argv + end + 1);
		err(127, "%s", argv[end + 1]);
	}

	for (int i = 1; i < end && state >= 0; i += 2) {
		size_t from = length;

		while ((state = watch(terminal)) >= 0) {
			if (state)
				continue;
			if (memmem(drawn + from, length - from, argv[i], strlen(argv[i]))) {
				length++;
				type(terminal, argv[i + 1]);
				break;
			}
			if (length)
				type(terminal, "\f");
		}
	}
	while (watch(terminal) >= 0)
		;
	fwrite(drawn, 1, length, stdout);
	wait(&status);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
