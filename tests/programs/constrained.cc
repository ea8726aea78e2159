// SPDX-License-Identifier: MIT OR Apache-2.0
// C++20 mangles a template's constraints into its name.

template <class T> concept Large = sizeof(T) > 2;

template <class T> requires Large<T> [[gnu::noipa]] T twice(T x)
{
	return 2 * x;
}

int main()
{
	return twice(0L);
}
