// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's portable files under their own paths, and in `checks`, their tests.

#![cfg(test)]
#![allow(dead_code)]

use std::sync::atomic;

#[path = "../../../../src"]
mod module {
    pub(crate) mod abi;
    pub(crate) mod guest;
    pub(crate) mod parameters;
    pub(crate) mod ring;

    pub(crate) mod amu {
        pub(crate) mod registers;
    }

    pub(crate) mod arch {
        pub(crate) mod frames;
        pub(crate) mod pmu;
        pub(crate) mod pstate;
    }

    pub(crate) mod overflow {
        pub(crate) mod governor;

        pub(crate) mod delivery {
            pub(crate) mod dispatch;
            pub(crate) mod echo;
        }

        pub(crate) mod probe {
            pub(crate) mod trial;
        }

        pub(crate) mod sampler {
            pub(crate) mod exclusive;
        }
    }

    pub(crate) mod pcsr {
        pub(crate) mod parameter;
        pub(crate) mod registers;
    }

    pub(crate) mod stream {
        pub(crate) mod config;
        pub(crate) mod rate;
    }
}

mod made_up;

use module::{abi, amu, arch, guest, overflow, parameters, pcsr, ring, stream};

mod checks {
    mod amu;
    mod clock;
    mod config;
    mod dispatch;
    mod echo;
    mod exclusive;
    mod governor;
    mod guest;
    mod pc_sample;
    mod pmu;
    mod rate;
    mod ring;
    mod trial;
}
