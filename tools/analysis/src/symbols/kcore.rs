// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the running kernel's code, as it was patched at boot, from /proc/kcore.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{anyhow, ensure, Context, Result};
use object::elf::{FileHeader64, ProgramHeader64, PT_LOAD};
use object::read::elf::FileHeader;
use object::NativeEndian;
use pmi_recording::{BuildId, KernelSymbols};

use super::kallsyms;
use super::table::{Symbol, Table};

/// Whether the running kernel, or its module of that name, is this build.
pub(crate) fn is_running(module: Option<&str>, id: &BuildId) -> bool {
    let notes = fs::read(match module {
        Some(name) => format!("/sys/module/{name}/notes/.note.gnu.build-id"),
        None => "/sys/kernel/notes".into(),
    });
    notes.is_ok_and(|notes| notes.windows(id.0.len().max(1)).any(|bytes| bytes == id.0))
}

/// The running kernel, where it still has a function that was recorded.
pub(crate) struct LiveFunction {
    file: File,
    pub extent: Range<u64>,
    /// All of the kernel's functions, of which a recording has only some.
    pub symbols: Table,
}

impl LiveFunction {
    pub fn find(part: &KernelSymbols, recorded: &Symbol) -> Result<Self> {
        let is_same_build = |id| is_running(part.module.as_deref(), id);
        ensure!(
            part.build_id.as_ref().is_none_or(is_same_build),
            "that build is not running here"
        );
        let file = File::open("/proc/kcore").map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                anyhow!("reading /proc/kcore takes sudo, and no lockdown")
            }
            _ => anyhow!("cannot open /proc/kcore: {error}"),
        })?;
        let symbols = kallsyms::table(&fs::read_to_string("/proc/kallsyms")?);
        let live = symbols.find(recorded.start);
        let live = live.filter(|it| (it.start, &it.name) == (recorded.start, &recorded.name));
        let live = live.context("the running kernel does not have it at the recorded address")?;
        Ok(Self {
            file,
            extent: live.start..live.end.min(part.end).max(live.start),
            symbols,
        })
    }

    pub fn code(&self) -> Result<Vec<u8>> {
        let read = |offset: u64, size: u64| {
            let mut bytes = vec![0; size as usize];
            let filled = self.file.read_exact_at(&mut bytes, offset);
            filled.map(|()| bytes).context("cannot read /proc/kcore")
        };
        let head = read(0, size_of::<FileHeader64<NativeEndian>>() as u64)?;
        let header = FileHeader64::<NativeEndian>::parse(&*head)?;
        let each = size_of::<ProgramHeader64<NativeEndian>>() as u64;
        let count = u64::from(header.e_phnum(NativeEndian));
        let head = read(0, header.e_phoff(NativeEndian) + count * each)?;
        let segments = header.program_headers(NativeEndian, &*head)?.iter();
        let offset = segments
            .filter(|segment| segment.p_type.get(NativeEndian) == PT_LOAD)
            .find_map(|segment| {
                let within = (self.extent.start).checked_sub(segment.p_vaddr.get(NativeEndian))?;
                (within < segment.p_filesz.get(NativeEndian))
                    .then(|| segment.p_offset.get(NativeEndian) + within)
            });
        let offset = offset.context("/proc/kcore does not hold it")?;
        read(offset, self.extent.end - self.extent.start)
    }
}
