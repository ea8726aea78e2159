// SPDX-License-Identifier: MIT OR Apache-2.0
// Spends its time in a C++ template's method, with an operator inlined.

namespace shapes {

struct Step {
	__attribute__((always_inline)) unsigned long operator()(unsigned long x) const
	{
		return x * x + (x >> 3);
	}
};

template <typename T> struct Walker {
	__attribute__((noipa)) T walk(int turns, const char *)
	{
		T x = turns;

		while (turns--)
			x = Step()(x);
		return x;
	}
};

} // namespace shapes

int main()
{
	shapes::Walker<unsigned long>().walk(200000, "");
}
