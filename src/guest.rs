// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads a guest's stack from its host, through both stages of translation.
//!
//! The guest controls every register and word that is read here, and its other vCPUs may change
//! them meanwhile. So each read can fail, each loop is bounded, and the only way to memory is
//! `space::Space`, which gives nothing but that guest's RAM. These files are portable, and the host
//! tests run them against made-up tables.

pub(crate) mod digest;
pub(crate) mod space;
pub(crate) mod stack;
pub(crate) mod tables;
