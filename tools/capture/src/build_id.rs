// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads build-ids, without reading more of a file than its headers and notes.

use object::elf::{FileHeader32, FileHeader64, ELF_NOTE_GNU, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, ReadRef};

use pmi_recording::BuildId;

/// A larger segment of notes is damage, and is not read.
const MAX_NOTES: u64 = 1 << 20;

/// The build-id of an ELF file of either class.
pub(crate) fn of_elf<'a>(data: impl ReadRef<'a>) -> Option<BuildId> {
    of_class::<FileHeader64<Endianness>>(data)
        .or_else(|| of_class::<FileHeader32<Endianness>>(data))
}

fn of_class<'a, Elf: FileHeader>(data: impl ReadRef<'a>) -> Option<BuildId> {
    let header = Elf::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?.iter();
    segments
        .filter(|segment| segment.p_filesz(endian).into() <= MAX_NOTES)
        .find_map(|segment| find(segment.notes(endian, data).ok()??, endian))
}

/// The build-id in a file of bare notes, as sysfs has for the kernel and each module.
pub(crate) fn of_notes(path: &str) -> Option<BuildId> {
    let (bytes, endian) = (std::fs::read(path).ok()?, Endianness::default());
    find(
        NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, &bytes).ok()?,
        endian,
    )
}

fn find<Elf: FileHeader>(mut notes: NoteIterator<Elf>, endian: Elf::Endian) -> Option<BuildId> {
    while let Some(note) = notes.next().ok()? {
        if note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID {
            return Some(BuildId(note.desc().into()));
        }
    }
    None
}
