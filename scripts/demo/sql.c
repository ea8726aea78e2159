// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * sql STATEMENTS: runs them in an in-memory SQLite database.
 *
 * Debian's sqlite3 is stripped, but its static library keeps every function's name.
 */
#include <err.h>
#include <sqlite3.h>
#include <stddef.h>

int main(int argc, char **argv)
{
	sqlite3 *database;

	if (argc != 2)
		errx(2, "usage: sql STATEMENTS");
	if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, argv[1], NULL, NULL, NULL))
		errx(1, "%s", sqlite3_errmsg(database));
	return sqlite3_close(database);
}
