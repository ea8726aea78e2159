// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps one copy of equal values, and numbers them.

use std::hash::Hash;
use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub(crate) struct Interner<T> {
    values: Vec<Rc<T>>,
    numbers: FxHashMap<Rc<T>, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }
}

impl<T: Eq + Hash> Interner<T> {
    /// Numbers count up from 0, in the order in which values are first seen.
    pub fn number(&mut self, value: T) -> u32 {
        if let Some(&number) = self.numbers.get(&value) {
            return number;
        }
        let (number, value) = (self.values.len() as u32, Rc::new(value));
        self.values.push(value.clone());
        self.numbers.insert(value, number);
        number
    }

    pub fn contains(&self, value: &T) -> bool {
        self.numbers.contains_key(value)
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = Rc<T>;

    fn index(&self, number: u32) -> &Rc<T> {
        &self.values[number as usize]
    }
}
