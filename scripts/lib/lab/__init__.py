# SPDX-License-Identifier: MIT OR Apache-2.0
"""Builds kernels, the module and the tools, and boots them in QEMU. Runs in scripts/toolchain."""
