# SPDX-License-Identifier: MIT OR Apache-2.0
"""What the build proves from the module's machine code. A board runs this, with Python 3.9 on."""
