# SPDX-License-Identifier: GPL-2.0

obj-m := pmi_samples.o
pmi_samples-y := src/pmi_samples.o
