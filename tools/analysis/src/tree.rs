// SPDX-License-Identifier: MIT OR Apache-2.0

//! Merges stacks into a tree of calls.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::profile::{Location, Profile};
use crate::report::{Selection, Value};

/// Which end of the stacks is at the tree's root.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Direction {
    /// A node's children are the functions that it calls.
    TopDown,
    /// The sampled functions come first, and a node's children are its callers.
    BottomUp,
}

/// A function, as reached by one path of calls.
#[derive(Debug)]
#[non_exhaustive]
pub struct Node {
    /// How many nodes lie above it.
    pub depth: usize,
    /// The function.
    pub function: Value,
    /// The file that holds it.
    pub dso: Rc<str>,
    /// The events of all the stacks that take this path.
    pub total: u64,
    /// The part of `total` that was sampled in this very frame.
    pub own: u64,
}

#[derive(Default)]
struct Branch {
    function: usize,
    total: u64,
    own: u64,
    children: Vec<usize>,
}

/// The nodes of at least the weight `least`. Each is followed by its subtrees, heaviest first.
pub fn call_tree(
    profile: &Profile,
    selection: &Selection,
    direction: Direction,
    least: u64,
) -> Vec<Node> {
    let detail = selection.detail([]);
    let mut functions: Vec<(Value, Rc<str>)> = Vec::new();
    let mut numbers = FxHashMap::default();
    let mut by_location: FxHashMap<Location, Vec<usize>> = FxHashMap::default();
    let mut branches = vec![Branch::default()];
    let mut edges: FxHashMap<(usize, usize), usize> = FxHashMap::default();

    for (_, entry) in selection.entries(profile) {
        let mut path: Vec<usize> = Vec::new();
        for location in profile.stack(entry) {
            path.extend(&*by_location.entry(location).or_insert_with(|| {
                let frames = profile.frames(location, detail);
                let keys = frames
                    .iter()
                    .map(|frame| (Value::function(frame), frame.dso.clone()));
                let number = |key| {
                    *numbers
                        .entry(key)
                        .or_insert_with_key(|key: &(Value, Rc<str>)| {
                            functions.push(key.clone());
                            functions.len() - 1
                        })
                };
                keys.map(number).collect()
            }));
        }
        let mut sampled = 0;
        if direction == Direction::TopDown {
            path.reverse();
            sampled = path.len() - 1;
        }
        let mut at = 0;
        for (depth, function) in path.into_iter().enumerate() {
            at = *edges.entry((at, function)).or_insert_with(|| {
                let child = branches.len();
                branches[at].children.push(child);
                branches.push(Branch {
                    function,
                    ..Branch::default()
                });
                child
            });
            branches[at].total += entry.weight;
            branches[at].own += if depth == sampled { entry.weight } else { 0 };
        }
    }

    let mut nodes = Vec::new();
    let mut pending = vec![(0, 0usize)];
    while let Some((index, level)) = pending.pop() {
        let mut children = std::mem::take(&mut branches[index].children);
        children.retain(|&child| branches[child].total >= least);
        children.sort_by_key(|&child| {
            (
                Reverse(branches[child].total),
                &functions[branches[child].function],
            )
        });
        pending.extend(children.into_iter().rev().map(|child| (child, level + 1)));
        if let Some(depth) = level.checked_sub(1) {
            let Branch {
                function,
                total,
                own,
                ..
            } = branches[index];
            let (function, dso) = functions[function].clone();
            nodes.push(Node {
                depth,
                function,
                dso,
                total,
                own,
            });
        }
    }
    nodes
}
