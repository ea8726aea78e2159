// SPDX-License-Identifier: MIT OR Apache-2.0

//! Spreads one function's samples over its source lines and instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{bail, Context, Result};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::profile::{Detail, Frame, Location, Operations, Place, Profile};
use crate::report::{is_function, Selection};
use crate::symbols::kcore::LiveFunction;
use crate::symbols::{demangle, instruction_words, map_path, Binary, Table};

/// Of a function that is longer, only the instructions with samples are listed.
const LONGEST_LISTING: u64 = 1 << 20;

/// A larger file is not the source that it is named after.
const LARGEST_SOURCE: usize = 1 << 28;

/// Samples, and the events that they stand for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Heat {
    /// How many.
    pub samples: u64,
    /// Their events.
    pub weight: u64,
    /// What SPE saw of them.
    pub operations: Operations,
}

impl Heat {
    fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        self.weight += other.weight;
        self.operations.add(&other.operations);
    }
}

/// A place in the source.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Position {
    /// As the compiler saw it.
    pub file: Rc<str>,
    /// From 1.
    pub line: u32,
}

/// A source line with samples.
#[derive(Debug)]
#[non_exhaustive]
pub struct Line {
    /// Which.
    pub position: Position,
    /// Its text, if the file could be read.
    pub text: Option<String>,
    /// Of all its instructions.
    pub heat: Heat,
}

/// One of the function's instructions.
#[derive(Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// As objdump would print it.
    pub address: u64,
    /// Its disassembly, if the code is at hand.
    pub text: Option<String>,
    /// What it was compiled from.
    pub position: Option<Position>,
    /// The function that was inlined here.
    pub inlined: Option<Rc<str>>,
    /// Its samples.
    pub heat: Heat,
}

/// A function in detail.
#[derive(Debug)]
#[non_exhaustive]
pub struct Annotation {
    /// Its name.
    pub function: Rc<str>,
    /// The file that holds it.
    pub dso: Rc<str>,
    /// All of its samples.
    pub heat: Heat,
    /// Hottest first.
    pub lines: Vec<Line>,
    /// In order of address.
    pub instructions: Vec<Instruction>,
    /// Whether SPE took the samples.
    pub is_exact: bool,
    /// Why instructions have no text.
    pub missing_code: Option<String>,
}

/// Each instruction's text, by address.
type Listing = BTreeMap<u64, Option<String>>;

struct Candidate {
    frame: Frame,
    location: Location,
    heat: Heat,
    addresses: BTreeMap<u64, Heat>,
}

impl Annotation {
    /// Annotates the hottest function called `name`, or the hottest of all.
    ///
    /// Source files are looked for in `source_dir` first, by ever shorter tails of their paths.
    pub fn new(
        profile: &Profile,
        selection: &Selection,
        name: Option<&str>,
        source_dir: Option<&Path>,
    ) -> Result<Self> {
        let found = choose(profile, selection, name)?;
        let binary = profile.binary_at(found.location).map(|(binary, _)| binary);
        let start = found.frame.start.unwrap_or_default();
        let listing = match (&binary, found.location.place) {
            (Some(binary), _) => disassemble(binary, start),
            (None, Place::Kernel(Some(part))) => profile
                .names
                .kernel
                .live(part, start)
                .and_then(disassemble_live),
            (None, _) => Err(anyhow::anyhow!("its file is not at hand")),
        };
        let missing_code = listing.as_ref().err().map(|error| format!("{error:#}"));
        let mut texts = listing.unwrap_or_default();
        for &address in found.addresses.keys() {
            texts.entry(address).or_default();
        }

        let instruction = |(address, text)| {
            let frames = binary.as_ref().map(|binary| source_frames(binary, address));
            let (position, inlined) = frames.unwrap_or_default();
            Instruction {
                address,
                text,
                position,
                inlined,
                heat: found.addresses.get(&address).copied().unwrap_or_default(),
            }
        };
        let instructions: Vec<Instruction> = texts.into_iter().map(instruction).collect();
        Ok(Self {
            function: found.frame.label(),
            dso: found.frame.dso,
            heat: found.heat,
            lines: hot_lines(&instructions, source_dir),
            instructions,
            is_exact: profile.about.is_exact(),
            missing_code,
        })
    }
}

fn choose(profile: &Profile, selection: &Selection, name: Option<&str>) -> Result<Candidate> {
    let mut functions = BTreeMap::new();
    for (_, entry) in selection.entries(profile) {
        let location = entry.stack[0];
        let frame = profile.frames(location, Detail::Functions)[0].clone();
        let (Some(start), Some(address)) = (frame.start, frame.address) else {
            // If its file is missing, this notes the reason among the problems.
            profile.frames(location, Detail::Lines);
            continue;
        };
        let identity = (frame.dso.clone(), start, frame.function.clone());
        let function = functions.entry(identity).or_insert(Candidate {
            frame,
            location,
            heat: Heat::default(),
            addresses: BTreeMap::new(),
        });
        let heat = Heat {
            samples: entry.samples,
            weight: entry.weight,
            operations: entry.operations.as_deref().copied().unwrap_or_default(),
        };
        function.heat.add(&heat);
        function.addresses.entry(address).or_default().add(&heat);
    }
    let mut functions: Vec<Candidate> = functions.into_values().collect();
    functions.sort_by_key(|function| Reverse(function.heat.weight));

    let Some(name) = name.map(demangle) else {
        let hottest = functions.into_iter().next();
        return hottest.context("no sample is in a function whose file is at hand");
    };
    let lower = |function: &Candidate| function.frame.function.to_lowercase();
    let exact = functions
        .iter()
        .position(|f| is_function(&f.frame.function, f.frame.origin.as_deref(), &name));
    let folded = name.to_lowercase();
    match exact.or_else(|| {
        functions
            .iter()
            .position(|f| is_function(&lower(f), None, &folded))
    }) {
        Some(index) => Ok(functions.swap_remove(index)),
        None => {
            let (similar, others): (Vec<_>, Vec<_>) =
                functions.iter().partition(|f| lower(f).contains(&folded));
            let shown = similar.iter().chain(&others).take(5);
            let names: Vec<Rc<str>> = shown.map(|f| f.frame.label()).collect();
            match names.is_empty() {
                true => bail!("no sample is in {name}, or in any named function"),
                false => bail!("no sample is in {name}; try one of: {}", names.join(", ")),
            }
        }
    }
}

fn source_frames(binary: &Binary, address: u64) -> (Option<Position>, Option<Rc<str>>) {
    let dwarf = binary.dwarf().and_then(|dwarf| dwarf.as_ref().ok());
    let frames = dwarf
        .and_then(|d| d.frames(address).ok())
        .unwrap_or_default();
    let Some(innermost) = frames.first() else {
        return (None, None);
    };
    let place = innermost.file.as_deref().zip(innermost.line);
    let position = place.map(|(file, line)| Position {
        file: file.into(),
        line,
    });
    let inlined = innermost.name.as_deref().filter(|_| frames.len() > 1);
    (position, inlined.map(|name| demangle(name).into()))
}

fn disassemble(binary: &Binary, start: u64) -> Result<Listing> {
    let extent = binary.function(start).context("its file lacks it")?;
    if !binary.elf.is_arm64 {
        bail!("it is not 64-bit Arm code");
    }
    if extent.end - extent.start > LONGEST_LISTING {
        bail!("it is longer than {LONGEST_LISTING} bytes");
    }
    let code = binary
        .elf
        .code(&extent)
        .context("the file holds no code there")?;
    Ok(listing(extent.start, code, &binary.symbols))
}

fn disassemble_live(function: LiveFunction) -> Result<Listing> {
    if !cfg!(target_arch = "aarch64") {
        bail!("the kernel here is not 64-bit Arm code");
    }
    Ok(listing(
        function.extent.start,
        &function.code()?,
        &function.symbols,
    ))
}

fn listing(start: u64, code: &[u8], symbols: &Table) -> Listing {
    let words = (start..=u64::MAX).step_by(4).zip(instruction_words(code));
    let texts = words.map(|(address, word)| (address, Some(spell(word, address, symbols))));
    texts.collect()
}

/// The decoder prints targets as distances; an address and a name are easier to follow.
fn spell(word: u32, address: u64, symbols: &Table) -> String {
    let bytes = word.to_le_bytes();
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(&bytes)) else {
        return format!(".inst {word:#010x}");
    };
    let text = instruction.to_string();
    let distance = instruction
        .operands
        .iter()
        .find_map(|operand| match operand {
            Operand::PCOffset(distance) => Some(*distance),
            _ => None,
        });
    let (Some(distance), Some((before, _))) = (distance, text.split_once('$')) else {
        return text;
    };
    if instruction.opcode == Opcode::ADRP {
        return format!(
            "{before}{:#x}",
            (address & !0xfff).wrapping_add_signed(distance)
        );
    }
    let target = address.wrapping_add_signed(distance);
    match symbols.find(target).filter(|symbol| symbol.start == target) {
        Some(symbol) => format!("{before}{target:#x} <{}>", demangle(&symbol.name)),
        None => format!("{before}{target:#x}"),
    }
}

fn hot_lines(instructions: &[Instruction], source_dir: Option<&Path>) -> Vec<Line> {
    let mut heats: BTreeMap<&Position, Heat> = BTreeMap::new();
    for instruction in instructions.iter().filter(|i| i.heat.samples > 0) {
        if let Some(position) = &instruction.position {
            heats.entry(position).or_default().add(&instruction.heat);
        }
    }
    let mut files = BTreeMap::new();
    let line = |(position, heat): (&Position, Heat)| {
        let source = files
            .entry(position.file.clone())
            .or_insert_with(|| read_source(Path::new(&*position.file), source_dir));
        let index = position.line.saturating_sub(1) as usize;
        let text = source.as_ref().and_then(|text| text.lines().nth(index));
        Line {
            position: position.clone(),
            text: text.map(|text| text.trim_start_matches('\u{feff}').trim().to_owned()),
            heat,
        }
    };
    let mut lines: Vec<Line> = heats.into_iter().map(line).collect();
    lines.sort_by_key(|line| Reverse(line.heat.weight));
    lines
}

fn read_source(path: &Path, source_dir: Option<&Path>) -> Option<String> {
    let parts: Vec<_> = path.strip_prefix("/").unwrap_or(path).iter().collect();
    let tails = (0..parts.len()).map(|skip| parts[skip..].iter().collect::<std::path::PathBuf>());
    let moved = tails.filter_map(|tail| source_dir.map(|dir| dir.join(tail)));
    let bytes = moved.chain([path.to_owned()]).find_map(|p| {
        map_path(&p)
            .ok()
            .filter(|bytes| bytes.len() <= LARGEST_SOURCE)
    })?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_addresses() {
        let spelled = |word| spell(word, 0x40_1234, &Table::default());
        assert_eq!(spelled(0x54ff_ffec), "b.gt 0x401230");
        assert_eq!(spelled(0xb000_0010), "adrp x16, 0x402000");
        assert_eq!(spelled(0xffff_ffff), ".inst 0xffffffff");
    }
}
