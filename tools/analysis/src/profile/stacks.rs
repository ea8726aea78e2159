// SPDX-License-Identifier: MIT OR Apache-2.0

//! Completes stacks from the link register, and finds those that cannot be completed.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::entry::{Entry, Link, Location, Place};
use super::frame::{Detail, Frame};
use super::Profile;
use crate::unwind;

impl Profile {
    /// An entry's code and all of its callers, innermost first.
    pub(crate) fn stack(&self, entry: &Entry) -> Vec<Location> {
        let mut stack = entry.stack.to_vec();
        for link in entry
            .links
            .iter()
            .rev()
            .filter(|link| self.is_caller(entry, link))
        {
            stack.insert(link.callee + 1, link.call);
        }
        stack
    }

    /// All of an entry's frames, innermost first.
    pub(crate) fn stack_frames(
        &self,
        entry: &Entry,
        detail: Detail,
    ) -> impl Iterator<Item = Frame> + '_ {
        self.stack(entry).into_iter().flat_map(move |location| {
            let frames = self.frames(location, detail);
            (0..frames.len()).map(move |index| frames[index].clone())
        })
    }

    fn is_caller(&self, entry: &Entry, link: &Link) -> bool {
        if !matches!(
            link.call.place,
            Place::Mapped(_) | Place::Kernel(Some(_)) | Place::Guest(_)
        ) {
            return false;
        }
        // In a guest, only a name shows that an address is code.
        if matches!(link.call.place, Place::Guest(_))
            && self.frames(link.call, Detail::Functions)[0].start.is_none()
        {
            return false;
        }
        let callee = entry.stack[link.callee];
        let by_file = *self
            .link_rules
            .borrow_mut()
            .entry(callee)
            .or_insert_with(|| {
                let (binary, address) = self.binary_at(callee)?;
                unwind::caller_is_in_link_register(&binary, address)
            });
        // Without the code, as for the kernel, go by where the register points. Once a function
        // has linked its record, that is first where the record does, and after a call into the
        // function itself.
        by_file.unwrap_or_else(|| {
            let [inner, outer] = [callee, link.call].map(|at| self.frames(at, Detail::Functions));
            let is_elsewhere = match inner[0].start {
                Some(_) => !inner[0].is_in_function_of(&outer[0]),
                None => inner[0].dso != outer[0].dso || outer[0].start.is_some(),
            };
            is_elsewhere && entry.stack.get(link.callee + 1) != Some(&link.call)
        })
    }

    /// For each file: the weight of the first event's stacks that miss a caller, because one of
    /// its functions keeps no frame record.
    pub(super) fn without_frame_pointers(&self) -> BTreeMap<Rc<str>, u64> {
        let mut culprits: FxHashMap<Location, Option<Rc<str>>> = FxHashMap::default();
        let mut weights = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.context.event == 0) {
            let is_user = |at: &&Location| matches!(at.place, Place::Mapped(_));
            let culprit = entry.stack.iter().filter(is_user).find_map(|&location| {
                let culprit = culprits.entry(location).or_insert_with(|| {
                    let (binary, address) = self.binary_at(location)?;
                    unwind::hides_its_caller(&binary, address)
                        .then(|| self.frames(location, Detail::Functions)[0].dso.clone())
                });
                culprit.clone()
            });
            if let Some(dso) = culprit {
                *weights.entry(dso).or_default() += entry.weight;
            }
        }
        weights
    }
}
