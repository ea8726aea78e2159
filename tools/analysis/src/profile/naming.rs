// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives addresses their functions and lines.

use std::rc::Rc;

use pmi_processes::{MappingId, UNKNOWN};

use super::entry::{Location, Place, SpaceId};
use super::frame::{Detail, Frame};
use super::Profile;
use crate::symbols::{demangle, kernel, Binary, Problem};

pub(super) const ANONYMOUS: &str = "[anon]";

impl Profile {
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

    /// The ELF file that holds `location`, and the address that it has there.
    pub(crate) fn binary_at(&self, location: Location) -> Option<(Rc<Binary>, u64)> {
        match location.place {
            Place::Mapped(id) => {
                let (mapping, object) = self.machine.mapping(id);
                self.names.binary_at(mapping, object, location.address)
            }
            Place::Kernel(table) => self.names.kernel.in_vmlinux(table?, location.address),
            Place::Guest(space) => {
                let (file, address) = self.guest_file(space, location.address)?;
                Some((file.binary()?.clone(), address))
            }
            Place::Unmapped
            | Place::WorldSwitch
            | Place::UnsampledGuest
            | Place::GuestOrEntry
            | Place::Truncated
            | Place::NoStack
            | Place::NotSampled => None,
        }
    }

    fn function_at(&self, location: Location) -> Frame {
        let Location { place, address } = location;
        let marker = |function: &str, dso| Frame {
            function: function.into(),
            ..Frame::unnamed(dso, None)
        };
        let mut frame = match place {
            Place::Mapped(id) => self.in_mapping(id, address),
            Place::Unmapped => Frame::unnamed(UNKNOWN, Some(address)),
            Place::Kernel(part) => self.in_kernel(part, address),
            Place::Guest(space) => self.in_guest(space, address),
            Place::WorldSwitch => marker("[entering and leaving guests]", kernel::IMAGE),
            Place::GuestOrEntry => marker("[guest or entry]", "[guest or entry]"),
            Place::Truncated => marker("[truncated]", UNKNOWN),
            Place::NoStack => marker("[no stack]", UNKNOWN),
            Place::NotSampled => marker("[not sampled]", UNKNOWN),
            Place::UnsampledGuest => marker("[guest]", "[guest]"),
        };
        if let Some((binary, address)) = self.binary_at(location) {
            frame.address = Some(address);
            frame.start = binary.function(address).map(|function| function.start);
            frame.name(&binary.symbols, address);
        } else if let Place::Mapped(id) = place {
            self.name_from_recording(&mut frame, id, address);
        }
        frame.place_if_unknown();
        frame.is_kernel = matches!(place, Place::Kernel(_) | Place::WorldSwitch);
        frame.is_guest = matches!(place, Place::Guest(_) | Place::UnsampledGuest);
        frame
    }

    fn in_mapping(&self, id: MappingId, address: u64) -> Frame {
        let (mapping, object) = self.machine.mapping(id);
        match &object.function {
            Some(name) => Frame {
                function: demangle(&name.to_string_lossy()).into(),
                start: Some(mapping.start),
                is_jit: true,
                ..Frame::unnamed("[jit]", Some(address))
            },
            None if object.is_anonymous() => Frame::unnamed(ANONYMOUS, None),
            None => Frame::unnamed(&object.path.to_string_lossy(), None),
        }
    }

    fn name_from_recording(&self, frame: &mut Frame, id: MappingId, address: u64) {
        let (mapping, object) = self.machine.mapping(id);
        match self.names.recorded.find(object, mapping.offset_of(address)) {
            Some(function) => {
                frame.function = demangle(&function.name).into();
                frame.origin = function.origin.as_deref().map(Rc::from);
                frame.start = Some(function.offset);
            }
            None => self.names.explain(object, "names"),
        }
    }

    fn in_kernel(&self, part: Option<kernel::KernelId>, address: u64) -> Frame {
        let (dso, table) = self.names.kernel.table(part);
        let mut frame = Frame::unnamed(&dso, Some(address));
        if let Some(table) = table {
            frame.name(table, address);
        }
        if self.names.kernel.is_hidden() && self.about.has_sideband && !self.about.is_from_perf {
            self.names.complain(Problem::warning(kernel::HIDDEN.into()));
        }
        frame
    }

    fn in_guest(&self, space: SpaceId, address: u64) -> Frame {
        let found = self.guest_file(space, address);
        let (dso, address) = found.map_or(("[guest]", address), |(file, at)| (&file.dso, at));
        let mut frame = Frame::unnamed(dso, Some(address));
        frame.function = "[guest]".into();
        if let Some((file, _)) = found {
            frame.name(file.symbols(), address);
        }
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
                self.names.complain(Problem::warning(message));
            };
            frames.map_err(complain).ok()
        });
        if let (None, Place::Mapped(id), false) = (&found, location.place, real.is_unknown()) {
            self.names
                .explain(self.machine.mapping(id).1, "lines or instructions");
        }
        let mut found = found.unwrap_or_default();
        if found.is_empty() {
            return vec![real];
        }
        if detail == Detail::Lines {
            found.truncate(1);
        }
        let outermost = found.len() - 1;
        let frames = found.into_iter().enumerate().map(|(depth, source)| {
            let mut frame = Frame {
                file: source.file.map(Rc::from),
                line: source.line,
                ..real.clone()
            };
            if depth < outermost {
                frame.function = source
                    .name
                    .map_or(UNKNOWN.into(), |name| demangle(&name).into());
                (frame.origin, frame.is_inlined) = (None, true);
            }
            frame
        });
        frames.collect()
    }
}
