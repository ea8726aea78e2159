// SPDX-License-Identifier: MIT OR Apache-2.0
// Two callers share some work in the standard library as three to one.
#include <map>
#include <string>

volatile size_t sink;

[[gnu::noipa]] static void work()
{
	std::map<std::string, unsigned> counts;

	for (unsigned n = 0; n < 15000; n++)
		counts[std::to_string(n * 2654435761u % 1009) + " is too long for a short string"]++;
	sink = counts.size();
}

extern "C" [[gnu::noipa]] void three()
{
	for (int n = 0; n < 3; n++)
		work();
	sink = 3;
}

extern "C" [[gnu::noipa]] void one()
{
	work();
	sink = 1;
}

int main()
{
	work();
	three();
	one();
}
