// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the kernel's symbols for a perf.data, which says only where the kernel was.

use std::cell::Cell;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use pmi_recording::{parse_kallsyms, BuildId, KernelSymbols, Mmap};

use crate::symbols::{kcore, Sources};

/// The path of the image's mapping is this, and then the symbol whose address is its offset.
const IMAGE: &str = "[kernel.kallsyms]";

pub(super) struct KernelText {
    kallsyms: String,
    build_id: Option<BuildId>,
    has_vmlinux: bool,
    /// Whether the image was where `kallsyms` has it. If not, that is from another boot, and its
    /// modules were elsewhere.
    is_same_boot: Cell<bool>,
}

/// The running kernel's symbols if it is that build, or else the copy in perf's cache.
fn kallsyms_of(id: &BuildId) -> Option<String> {
    let running = kcore::is_running(None, id).then(|| "/proc/kallsyms".into());
    let cached = env::var_os("HOME")
        .map(|home| Path::new(&home).join(format!(".debug/{IMAGE}/{id}/kallsyms")));
    let mut texts = running
        .into_iter()
        .chain(cached)
        .filter_map(|path| fs::read_to_string(path).ok());
    texts.find(|text| parse_kallsyms(text).next().is_some())
}

impl KernelText {
    pub fn new(sources: &Sources, build_id: Option<BuildId>) -> Result<Self> {
        let read = |path: &Path| {
            fs::read_to_string(path).with_context(|| format!("cannot use {}", path.display()))
        };
        let given = sources.kallsyms.as_deref().map(read).transpose()?;
        Ok(Self {
            kallsyms: given
                .or_else(|| kallsyms_of(build_id.as_ref()?))
                .unwrap_or_default(),
            build_id,
            has_vmlinux: sources.vmlinux.is_some(),
            is_same_boot: Cell::new(false),
        })
    }

    pub fn is_missing(&self) -> bool {
        !self.has_vmlinux && parse_kallsyms(&self.kallsyms).next().is_none()
    }

    /// The image or the module that `map` is of. The image comes first in the file.
    pub fn part(&self, map: &Mmap) -> KernelSymbols {
        let path = map.path.to_string_lossy();
        let mut part = KernelSymbols {
            start: map.start,
            end: map.start.saturating_add(map.length),
            ..KernelSymbols::default()
        };
        let Some(anchor) = path.strip_prefix(IMAGE) else {
            let name = path
                .rsplit('/')
                .next()
                .and_then(|name| name.split(".ko").next());
            let name = name
                .unwrap_or_default()
                .trim_matches(['[', ']'])
                .replace('-', "_");
            part.text = self
                .is_same_boot
                .get()
                .then(|| self.lines(Some(&name), 0))
                .unwrap_or_default();
            part.module = Some(name);
            return part;
        };
        part.build_id = self.build_id.clone().or(map.build_id.clone());
        let listed = parse_kallsyms(&self.kallsyms).find(|symbol| symbol.name == anchor);
        let slide = listed.map_or(0, |symbol| map.offset.wrapping_sub(symbol.address));
        self.is_same_boot.set(slide == 0);
        part.text = self.lines(None, slide);
        if part.text.is_empty() && self.has_vmlinux {
            // One symbol is enough to line the file up with.
            part.text = format!("{:x} T {anchor}\n", map.offset);
        }
        part
    }

    fn lines(&self, module: Option<&str>, slide: u64) -> String {
        let lines = self.kallsyms.lines().filter(|line| match module {
            Some(name) => line
                .strip_suffix(']')
                .is_some_and(|line| line.ends_with(name)),
            None => true,
        });
        let mut text = String::new();
        for symbol in lines
            .flat_map(parse_kallsyms)
            .filter(|symbol| symbol.module == module)
        {
            let kind = if symbol.global { 'T' } else { 't' };
            let _ = writeln!(
                text,
                "{:x} {kind} {}",
                symbol.address.wrapping_add(slide),
                symbol.name
            );
        }
        text
    }
}
