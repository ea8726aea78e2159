// SPDX-License-Identifier: MIT OR Apache-2.0

//! The address spaces inside guests: each kernel and each process, and the files that name them.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use pmi_client::Guest;
use pmi_processes::ProcessId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::entry::{GuestTask, SpaceId};
use crate::symbols::{GuestFile, Placement, Witnesses};

/// What tells one of a VM's spaces from the others. A sample that does not say has the defaults.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Identity {
    Kernel {
        vectors: Option<u64>,
    },
    /// Linux gives the root of a process that has exited to the next, but not its ASID.
    Process {
        root: u64,
        asid: u32,
    },
}

struct Space {
    vm: ProcessId,
    identity: Identity,
    /// For a process that was sampled in its own code: its place among its VM's, from 1.
    number: Option<u32>,
    threads: FxHashSet<u32>,
    witnesses: Witnesses,
    /// By the index of a file.
    placements: OnceCell<Vec<Option<Placement>>>,
}

#[derive(Default)]
pub(super) struct Spaces {
    all: Vec<Space>,
    index: FxHashMap<(ProcessId, Identity), SpaceId>,
    /// How many processes each VM has that have a number.
    counts: BTreeMap<ProcessId, u32>,
}

impl Spaces {
    fn intern(&mut self, vm: ProcessId, identity: Identity) -> SpaceId {
        *self.index.entry((vm, identity)).or_insert_with(|| {
            self.all.push(Space {
                vm,
                identity,
                number: None,
                threads: FxHashSet::default(),
                witnesses: Witnesses::new(),
                placements: OnceCell::new(),
            });
            SpaceId(self.all.len() as u32 - 1)
        })
    }

    pub fn kernel(&mut self, vm: ProcessId, guest: Option<&Guest>) -> SpaceId {
        let vectors = guest.and_then(|guest| guest.vectors);
        self.intern(vm, Identity::Kernel { vectors })
    }

    /// The process whose tables were loaded. `user_pc` is where it ran, or entered the kernel.
    pub fn process(
        &mut self,
        vm: ProcessId,
        guest: Option<&Guest>,
        user_pc: Option<u64>,
        is_in_user: bool,
    ) -> SpaceId {
        let (root, asid) = guest.map_or((0, 0), |guest| guest.address_space);
        let id = self.intern(vm, Identity::Process { root, asid });
        let space = &mut self.all[id.0 as usize];
        if is_in_user && space.number.is_none() {
            let count = self.counts.entry(vm).or_default();
            *count += 1;
            space.number = Some(*count);
        }
        if let Some((guest, pc)) = guest.zip(user_pc) {
            let block = pc / Guest::BLOCK_SIZE * Guest::BLOCK_SIZE;
            space.witnesses.extend(guest.code.map(|code| (block, code)));
            space.threads.extend(guest.context);
        }
        id
    }

    /// With KPTI, a process has an odd ASID in its own code, and the one below in the kernel.
    fn get(&self, id: SpaceId) -> &Space {
        let space = &self.all[id.0 as usize];
        let twin = match (space.identity, space.number) {
            (Identity::Process { root, asid }, None) => {
                let asid = asid | 1;
                (self.index).get(&(space.vm, Identity::Process { root, asid }))
            }
            _ => None,
        };
        twin.map_or(space, |twin| &self.all[twin.0 as usize])
    }

    pub fn vm(&self, id: SpaceId) -> ProcessId {
        self.all[id.0 as usize].vm
    }

    /// The number of the task's process, if that can be told. A kernel's own threads run on the
    /// tables of whichever process came before.
    pub fn number(&self, task: &GuestTask) -> Option<u32> {
        let space = self.get(task.space);
        let is_known = task.thread.is_some_and(|id| space.threads.contains(&id));
        space.number.filter(|_| task.has_user_code || is_known)
    }

    /// Of the files given for this VM, the one that names `address`, and the address in it.
    pub fn file<'a>(
        &self,
        id: SpaceId,
        address: u64,
        files: &'a [GuestFile],
        is_given: impl Fn(&GuestFile) -> bool,
    ) -> Option<(&'a GuestFile, u64)> {
        let space = self.get(id);
        let mut given = files.iter().enumerate().filter(|(_, file)| is_given(file));
        let names = |file: &GuestFile, at: u64| file.symbols().find(at).is_some();

        if let Identity::Kernel { vectors } = space.identity {
            return given.find_map(|(_, file)| {
                let at = file.in_kernel(address, vectors)?;
                names(file, at).then_some((file, at))
            });
        }
        let placements = space.placements.get_or_init(|| {
            let place = |file: &GuestFile| is_given(file).then(|| file.place(&space.witnesses))?;
            files.iter().map(place).collect()
        });
        let mut fitting = given.clone().filter_map(|(index, file)| {
            let Placement { addresses, shift } = placements[index].as_ref()?;
            (addresses.contains(&address)).then(|| (file, address.wrapping_sub(*shift)))
        });
        if let Some((file, at)) = fitting.next() {
            return fitting
                .all(|(other, _)| other.is_same_as(file))
                .then_some((file, at));
        }
        // What cannot be compared with the code is believed only of a VM's one process.
        let is_alone = self.counts.get(&space.vm) == Some(&1);
        let is_believed = |file: &GuestFile| space.witnesses.is_empty() || file.binary().is_none();
        let (_, file) = given.find(|(_, file)| is_believed(file) && names(file, address))?;
        (is_alone && space.number.is_some()).then_some((file, address))
    }
}
