// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags that ask for callers, with perf's spellings of them.

use anyhow::{bail, Result};
use pmi_analysis::tree::Direction;

/// A printed tree leaves out what is below this percentage, as perf's does.
const USUAL_THRESHOLD: f64 = 0.5;

/// How `-g` shows calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calls {
    None,
    /// Each row's own callers and callees.
    Neighbours,
    Tree {
        direction: Direction,
        threshold: f64,
    },
}

impl Calls {
    /// Reads perf's `graph,0.5,caller`, whose words may come in any order.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut direction, mut threshold) = (Direction::TopDown, USUAL_THRESHOLD);
        for word in text.to_ascii_lowercase().split(',').map(str::trim) {
            match word {
                "none" => return Ok(Self::None),
                "neighbours" => return Ok(Self::Neighbours),
                "graph" | "tree" | "function" | "percent" => {}
                "caller" | "top-down" => direction = Direction::TopDown,
                "callee" | "bottom-up" => direction = Direction::BottomUp,
                "fractal" => bail!("percentages are always of the whole; use -g graph"),
                "flat" | "folded" => bail!("for one line a stack, use `pmi export --format folded`"),
                _ => match word.trim_end_matches('%').parse() {
                    Ok(number) if (0.0..=100.0).contains(&number) => threshold = number,
                    _ => bail!("give graph, caller, callee, none or a percentage, such as graph,0.5,caller"),
                },
            }
        }
        Ok(Self::Tree {
            direction,
            threshold,
        })
    }
}
