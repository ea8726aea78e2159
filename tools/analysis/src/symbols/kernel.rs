// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host kernel's and its modules' functions, as the recording saved them.

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::{bail, Context, Result};
use pmi_recording::{BuildId, KernelSymbols};

use super::binary::Binary;
use super::elf::Elf;
use super::kallsyms;
use super::kcore::LiveFunction;
use super::search::Finder;
use super::table::{Symbol, Table};

pub(crate) const IMAGE: &str = "[kernel]";
pub(crate) const HIDDEN: &str = "the kernel hid its symbols, so its samples share one row; \
                                 record as root, with kernel.kptr_restrict below 2";

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct KernelId(u32);

struct Part {
    recorded: KernelSymbols,
    table: OnceCell<Table>,
}

impl Part {
    fn table(&self) -> &Table {
        self.table
            .get_or_init(|| kallsyms::table(&self.recorded.text))
    }
}

pub(crate) struct Kernel {
    parts: Vec<Part>,
    /// When each part that was loaded during the recording came, in order.
    arrivals: Vec<u64>,
    vmlinux: Option<Rc<Binary>>,
    /// What KASLR added to vmlinux's addresses.
    slide: OnceCell<Option<u64>>,
}

impl Kernel {
    pub fn new(vmlinux: Option<&Path>, finder: &Rc<Finder>) -> Result<Self> {
        let open = |path: &Path| {
            let binary = Elf::open(path).map(|elf| Binary::new(elf, path, finder));
            binary.with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(Self {
            parts: Vec::new(),
            arrivals: Vec::new(),
            vmlinux: vmlinux.map(open).transpose()?.map(Rc::new),
            slide: OnceCell::new(),
        })
    }

    pub fn add(&mut self, recorded: KernelSymbols) -> Result<()> {
        let given = self
            .vmlinux
            .as_ref()
            .and_then(|binary| binary.elf.build_id.as_ref());
        if let (None, Some(ran), Some(given)) = (&recorded.module, &recorded.build_id, given) {
            if ran != given {
                bail!("--vmlinux has build-id {given}, but the recorded kernel had {ran}");
            }
        }
        if recorded.time > 0 {
            self.arrivals.push(recorded.time);
            self.arrivals.sort_unstable();
        }
        self.parts.push(Part {
            recorded,
            table: OnceCell::new(),
        });
        Ok(())
    }

    /// Counts the changes to the kernel's code up to `time`. Between two, no address changes its meaning.
    pub fn epoch(&self, time: u64) -> usize {
        self.arrivals.partition_point(|&arrival| arrival <= time)
    }

    /// The image or module that was at `address`.
    pub fn part_at(&self, address: u64, time: u64) -> Option<KernelId> {
        let parts = (0..)
            .zip(&self.parts)
            .map(|(index, part)| (index, &part.recorded));
        let covering = parts.filter(|(_, p)| p.time <= time && (p.start..p.end).contains(&address));
        covering
            .max_by_key(|(_, part)| part.time)
            .map(|(index, _)| KernelId(index))
    }

    /// The part's name, and its functions.
    pub fn table(&self, id: Option<KernelId>) -> (String, Option<&Table>) {
        let part = id.map(|id| &self.parts[id.0 as usize]);
        let module = part.and_then(|part| part.recorded.module.as_ref());
        let name = module.map_or(IMAGE.into(), |module| format!("[{module}]"));
        (name, part.map(Part::table))
    }

    pub fn is_hidden(&self) -> bool {
        self.parts.iter().all(|part| part.recorded.text.is_empty())
    }

    fn image(&self) -> Option<&Part> {
        self.parts
            .iter()
            .find(|part| part.recorded.module.is_none())
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        self.image()?.recorded.build_id.as_ref()
    }

    /// A function by which another copy of the image can be lined up with this one.
    pub fn anchor(&self) -> Option<&Symbol> {
        let symbols = self.image()?.table().all();
        symbols
            .iter()
            .find(|symbol| symbol.is_global() && !symbol.name.starts_with('_'))
    }

    /// The function at `address`, if the kernel that runs here is the recorded one.
    pub fn live(&self, id: KernelId, address: u64) -> Result<LiveFunction> {
        let part = &self.parts[id.0 as usize];
        let function = part.table().find(address).context("it has no name")?;
        LiveFunction::find(&part.recorded, function)
    }

    pub fn in_vmlinux(&self, id: KernelId, address: u64) -> Option<(Rc<Binary>, u64)> {
        let vmlinux = self.vmlinux.as_ref()?;
        if self.parts[id.0 as usize].recorded.module.is_some() {
            return None;
        }
        let slide = self.slide.get_or_init(|| {
            let mut globals = self.image()?.table().all().iter().filter(|s| s.is_global());
            globals.find_map(|ran| {
                let mut linked = vmlinux.symbols.all().iter();
                let same = linked.find(|linked| linked.is_global() && linked.name == ran.name)?;
                Some(ran.start.wrapping_sub(same.start))
            })
        });
        Some((vmlinux.clone(), address.wrapping_sub((*slide)?)))
    }
}
