// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ranges laid over one another, which can be searched as they were at any earlier moment.
//!
//! The ranges are a log. Each full block of 16, of 256, of 4,096 and so on is also kept flattened:
//! sorted, with only the parts that show. Any prefix of the log is at most 15 blocks of each size,
//! so a search is a few dozen binary searches, newest block first, however long the log grows.

use std::collections::BTreeMap;
use std::ops::Range;

const FAN_OUT: usize = 16;

/// A range, or a part of one, and the range's place in the log.
#[derive(Clone, Copy)]
struct Piece {
    start: u64,
    end: u64,
    index: usize,
}

pub(crate) struct Overlay<T> {
    log: Vec<Piece>,
    /// When each range came, and what it holds.
    values: Vec<(u64, T)>,
    /// `blocks[0]` has the blocks of 16, `blocks[1]` those of 256.
    blocks: Vec<Vec<Box<[Piece]>>>,
}

impl<T> Default for Overlay<T> {
    fn default() -> Self {
        Self {
            log: Vec::new(),
            values: Vec::new(),
            blocks: Vec::new(),
        }
    }
}

impl<T> Overlay<T> {
    /// A range that is told out of order counts as having come with the one before it.
    pub fn push(&mut self, time: u64, Range { start, end }: Range<u64>, value: T) {
        let index = self.log.len();
        let time = self.values.last().map_or(time, |last| last.0.max(time));
        self.log.push(Piece { start, end, index });
        self.values.push((time, value));

        let (count, mut size, mut level) = (index + 1, FAN_OUT, 0);
        while count % size == 0 {
            if self.blocks.len() == level {
                self.blocks.push(Vec::new());
            }
            self.blocks[level].push(flatten(&self.log[count - size..]));
            (size, level) = (size * FAN_OUT, level + 1);
        }
    }

    /// How many ranges had come by `time`.
    pub fn count_at(&self, time: u64) -> usize {
        match self.values.last() {
            Some(last) if last.0 <= time => self.values.len(),
            _ => self.values.partition_point(|value| value.0 <= time),
        }
    }

    /// The newest of the first `count` ranges that holds `address`.
    pub fn find(&self, count: usize, address: u64) -> Option<&T> {
        self.cover(count).find_map(|pieces| {
            let after = pieces.partition_point(|piece| piece.start <= address);
            let piece = pieces[..after].last().filter(|piece| address < piece.end)?;
            Some(&self.values[piece.index].1)
        })
    }

    /// Those of the first `count` ranges of which some part shows, oldest first.
    pub fn visible(&self, count: usize) -> impl Iterator<Item = &T> {
        let pieces = flatten(&self.log[..count]);
        let mut indices: Vec<usize> = pieces.iter().map(|piece| piece.index).collect();
        indices.sort_unstable();
        indices.dedup();
        indices.into_iter().map(|index| &self.values[index].1)
    }

    /// The fewest blocks that make up the first `count` ranges, newest first.
    fn cover(&self, mut count: usize) -> impl Iterator<Item = &[Piece]> {
        std::iter::from_fn(move || {
            let level = std::num::NonZero::new(count)?.trailing_zeros() / FAN_OUT.ilog2();
            let size = FAN_OUT.pow(level);
            count -= size;
            Some(match level as usize {
                0 => &self.log[count..=count],
                level => &*self.blocks[level - 1][count / size],
            })
        })
    }
}

/// What shows of `log`, in order of address.
fn flatten(log: &[Piece]) -> Box<[Piece]> {
    let mut shown: BTreeMap<u64, Piece> = BTreeMap::new();
    for &new in log.iter().filter(|piece| piece.start < piece.end) {
        while let Some((_, &old)) = shown.range(..new.end).next_back() {
            if old.end <= new.start {
                break;
            }
            shown.remove(&old.start);
            for (start, end) in [(old.start, new.start), (new.end, old.end)] {
                if start < end {
                    shown.insert(start, Piece { start, end, ..old });
                }
            }
        }
        shown.insert(new.start, new);
    }
    shown.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_answers_as_a_search_of_the_whole_log_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut overlay, mut ranges) = (Overlay::default(), Vec::new());
        for index in 0..5000 {
            let start = random.u64(0..20_000);
            ranges.push(start..start + random.u64(0..40));
            overlay.push(index as u64, ranges[index].clone(), index);
        }
        for _ in 0..5000 {
            let (count, address) = (random.usize(0..=5000), random.u64(0..20_000));
            let newest = ranges[..count].iter().rposition(|r| r.contains(&address));
            assert_eq!(overlay.find(count, address).copied(), newest);
        }
    }

    #[test]
    fn three_hundred_thousand_mappings_cost_a_few_dozen_searches_and_linear_memory() {
        const COUNT: usize = 300_000;
        let mut overlay = Overlay::default();
        for index in 0..COUNT as u64 {
            overlay.push(index, index << 12..(index + 1) << 12, index);
        }
        let searches = (0..=COUNT).map(|count| overlay.cover(count).count());
        assert!(searches.max() < Some(70));
        let pieces = overlay.blocks.iter().flatten().map(|block| block.len());
        assert!(pieces.sum::<usize>() <= 4 * COUNT);
        assert_eq!(overlay.find(COUNT, 0), Some(&0));
    }
}
