// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives addresses their functions and lines.

use std::rc::Rc;

use anyhow::{bail, Result};
use pmi_processes::UNKNOWN;

use super::entry::{Entry, Location, Place};
use super::frame::{Detail, Frame};
use super::Profile;
use crate::symbols::elf::Binary;
use crate::symbols::{demangle, kernel, Problem};

impl Profile {
    /// Fails if guest symbols were given for a VM that is not there.
    pub(super) fn check_guest_symbols(&self) -> Result<()> {
        let vms = self.vms();
        for name in self.names.guests.vms() {
            if !vms.iter().any(|vm| vm.is_called(name)) {
                let names: Vec<&str> = vms.iter().map(|vm| &*vm.name).collect();
                let known = match names.is_empty() {
                    true => "none".into(),
                    false => names.join(", "),
                };
                bail!("--guest-symbols is for the VM \"{name}\", but the recording's VMs are: {known}");
            }
        }
        Ok(())
    }

    /// Innermost first, and never empty.
    pub(crate) fn frames(&self, location: Location, detail: Detail) -> Rc<[Frame]> {
        let mut cache = self.frames.borrow_mut();
        let frames = cache.entry((location, detail)).or_insert_with(|| {
            let frame = self.function_at(location);
            match detail {
                Detail::Functions => Rc::new([frame]),
                Detail::Lines | Detail::Inlined => self.add_lines(location, frame, detail).into(),
            }
        });
        frames.clone()
    }

    /// All of an entry's frames, innermost first.
    pub(crate) fn stack_frames<'a>(
        &'a self,
        entry: &'a Entry,
        detail: Detail,
    ) -> impl Iterator<Item = Frame> + 'a {
        entry.stack.iter().flat_map(move |&location| {
            let frames = self.frames(location, detail);
            (0..frames.len()).map(move |index| frames[index].clone())
        })
    }

    /// The ELF file that holds `location`, and the address that it has there.
    pub(crate) fn binary_at(&self, location: Location) -> Option<(Rc<Binary>, u64)> {
        match location.place {
            Place::Mapped(id) => {
                let (mapping, object) = self.machine.mapping(id);
                let binary = self.names.binary(object)?;
                let address = binary.address_of(mapping.offset_of(location.address))?;
                Some((binary, address))
            }
            Place::Kernel(table) => self.names.kernel.in_vmlinux(table?, location.address),
            Place::Guest(process) => {
                let vm = self.vm(process)?;
                let file = self
                    .names
                    .guests
                    .find(|name| vm.is_called(name), location.address)?;
                Some((file.binary()?.clone(), location.address))
            }
            Place::Unmapped | Place::WorldSwitch | Place::UnsampledGuest | Place::GuestOrEntry => {
                None
            }
        }
    }

    fn function_at(&self, location: Location) -> Frame {
        let Location { place, address } = location;
        let mut frame = match place {
            Place::Mapped(id) => {
                let path = self.machine.mapping(id).1.path.to_string_lossy();
                Frame::unnamed(if path == "//anon" { "[anon]" } else { &path }, None)
            }
            Place::Unmapped => Frame::unnamed(UNKNOWN, Some(address)),
            Place::Kernel(table) => {
                let (dso, symbol) = self.names.kernel.find(table, address);
                let mut frame = Frame::unnamed(&dso, Some(address));
                frame.name(symbol);
                if self.names.kernel.is_hidden() && self.about.has_sideband {
                    self.names
                        .problems
                        .add(Problem::warning(kernel::HIDDEN.into()));
                }
                frame
            }
            Place::Guest(process) => {
                let file = self
                    .vm(process)
                    .and_then(|vm| self.names.guests.find(|name| vm.is_called(name), address));
                let mut frame = Frame::unnamed(file.map_or("[guest]", |f| &f.dso), Some(address));
                frame.function = "[guest]".into();
                frame.name(file.and_then(|file| file.symbols().find(address)));
                frame
            }
            Place::WorldSwitch => Frame {
                function: "[entering and leaving guests]".into(),
                ..Frame::unnamed(kernel::IMAGE, None)
            },
            Place::GuestOrEntry => Frame {
                function: "[guest or entry]".into(),
                ..Frame::unnamed("[guest or entry]", None)
            },
            Place::UnsampledGuest => Frame {
                function: "[guest]".into(),
                ..Frame::unnamed("[guest]", None)
            },
        };
        if let Some((binary, address)) = self.binary_at(location) {
            frame.address = Some(address);
            frame.name(binary.symbols.find(address));
        }
        frame.is_kernel = matches!(place, Place::Kernel(_) | Place::WorldSwitch);
        frame.is_guest = matches!(place, Place::Guest(_) | Place::UnsampledGuest);
        frame
    }

    fn add_lines(&self, location: Location, real: Frame, detail: Detail) -> Vec<Frame> {
        let found = self.binary_at(location).and_then(|(binary, address)| {
            let frames = match binary.dwarf()? {
                Ok(dwarf) => dwarf.frames(address).map_err(|error| format!("{error:#}")),
                Err(error) => Err(format!("{error:#}")),
            };
            let complain = |why| {
                let message = format!("cannot read the lines of {}: {why}", real.dso);
                self.names.problems.add(Problem::warning(message));
            };
            frames.map_err(complain).ok()
        });
        let mut found = found.unwrap_or_default();
        if found.is_empty() {
            return vec![real];
        }
        if detail == Detail::Lines {
            found.truncate(1);
        }
        let outermost = found.len() - 1;
        let frames = found.into_iter().enumerate().map(|(depth, source)| Frame {
            function: match source.name.filter(|_| depth < outermost) {
                Some(name) => demangle(&name).into(),
                None => real.function.clone(),
            },
            file: source.file.map(Rc::from),
            line: source.line,
            is_inlined: depth < outermost,
            ..real.clone()
        });
        frames.collect()
    }
}
