// SPDX-License-Identifier: MIT OR Apache-2.0

//! What went wrong on the way to names.

use std::cell::RefCell;

/// Why some names or samples are missing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Problem {
    /// The cause, and what to do.
    pub message: String,
    /// Whether a file is truncated or corrupt, and not just absent.
    pub is_damage: bool,
}

impl Problem {
    pub(crate) fn warning(message: String) -> Self {
        Self {
            message,
            is_damage: false,
        }
    }

    pub(crate) fn damage(message: String) -> Self {
        Self {
            message,
            is_damage: true,
        }
    }
}

/// Each problem once, in the order in which they arose.
#[derive(Default)]
pub(crate) struct Problems(RefCell<Vec<Problem>>);

impl Problems {
    pub fn add(&self, problem: Problem) {
        let mut problems = self.0.borrow_mut();
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    pub fn all(&self) -> Vec<Problem> {
        self.0.borrow().clone()
    }
}
