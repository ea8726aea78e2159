// SPDX-License-Identifier: MIT OR Apache-2.0

//! Parses what follows `-e`: a list of `EVENT[:MODIFIERS]`.

use crate::aliases::{same_name, PRESETS};
use crate::{parse_code, Catalog, Core, Error, MAX_LIST_EVENTS, MAX_LIST_LENGTH};

/// An event to count or sample, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// As the user typed it, with its modifiers: `cycles:u`.
    pub name: String,
    /// The PMUv3 event number.
    pub code: u16,
    /// Leave out user mode.
    pub exclude_user: bool,
    /// Leave out the kernel and the hypervisor.
    pub exclude_kernel: bool,
    /// Leave out everything but guests.
    pub exclude_host: bool,
    /// Leave out guests.
    pub exclude_guest: bool,
    /// The preset that brought it in. The user did not ask for it by name, so where a core lacks
    /// it, say so and go on with the others.
    pub preset: Option<&'static str>,
    /// For a vendor event, the one core on which `code` has this meaning.
    pub core: Option<&'static Core>,
}

impl Spec {
    /// Whether `code` means this event on a core with this MIDR_EL1.
    pub fn applies_to(&self, midr: u64) -> bool {
        self.core.is_none() || self.core == Core::from_midr(midr)
    }

    /// Whether both count in the same modes, so that their ratio means something.
    pub fn same_modes(&self, other: &Spec) -> bool {
        self.modifiers() == other.modifiers()
    }

    /// The shortest suffix that selects its modes: empty, or such as `:uG`.
    pub fn modifiers(&self) -> String {
        let letters = [
            (self.exclude_kernel, 'u'),
            (self.exclude_user, 'k'),
            (self.exclude_host, 'G'),
            (self.exclude_guest, 'H'),
        ];
        let mut suffix: String = letters.iter().filter(|l| l.0).map(|l| l.1).collect();
        if !suffix.is_empty() {
            suffix.insert(0, ':');
        }
        suffix
    }
}

impl Catalog {
    /// Parses events and presets that commas or blanks separate, within [`MAX_LIST_LENGTH`] and
    /// [`MAX_LIST_EVENTS`]. The result is never empty. For several `-e`, join them with commas.
    pub fn parse(&self, list: &str) -> Result<Vec<Spec>, Error> {
        if list.len() > MAX_LIST_LENGTH {
            return Err(Error::TooLong);
        }
        let mut specs: Vec<Spec> = Vec::new();
        let items = list.split(|c: char| c == ',' || c.is_whitespace());
        for item in items.filter(|item| !item.is_empty()) {
            for spec in self.expand(item)? {
                // A counter is too scarce to spend on what a preset merely repeats.
                let twin = specs.iter_mut().find(|old| {
                    (old.code, old.core) == (spec.code, spec.core)
                        && old.same_modes(&spec)
                        && (old.preset.is_some() || spec.preset.is_some())
                });
                match twin {
                    Some(old) if spec.preset.is_none() => *old = spec,
                    Some(_) => {}
                    None => specs.push(spec),
                }
            }
            if specs.len() > MAX_LIST_EVENTS {
                return Err(Error::TooLong);
            }
        }
        if specs.is_empty() {
            return Err(Error::Empty);
        }
        Ok(specs)
    }

    fn expand(&self, item: &str) -> Result<Vec<Spec>, Error> {
        let (name, suffix) = item.split_at(item.find(':').unwrap_or(item.len()));
        let Some(preset) = PRESETS.iter().find(|preset| same_name(preset.name, name)) else {
            return Ok(vec![self.parse_one(item)?]);
        };
        let member = |event| {
            Ok(Spec {
                preset: Some(preset.name),
                ..self.parse_one(&format!("{event}{suffix}"))?
            })
        };
        preset.events.iter().map(member).collect()
    }

    /// The event with this number, under the name that users know best. `modifiers` is empty, or
    /// such as `:u`.
    pub fn spec(&self, code: u16, modifiers: &str) -> Result<Spec, Error> {
        let name = match (code, self.by_code(code)) {
            (crate::CYCLES, _) => "cycles".to_owned(),
            (crate::INSTRUCTIONS, _) => "instructions".to_owned(),
            (_, Some(event)) => event.name.to_ascii_lowercase(),
            (_, None) => format!("{code:#04x}"),
        };
        // A file may have given the name to another number.
        Ok(Spec {
            name: format!("{name}{modifiers}"),
            ..self.parse_one(&format!("{code}{modifiers}"))?
        })
    }

    /// Parses one `EVENT[:MODIFIERS]`, which may not be a preset.
    pub fn parse_one(&self, text: &str) -> Result<Spec, Error> {
        if text.len() > MAX_LIST_LENGTH {
            return Err(Error::TooLong);
        }
        if text.contains(['/', '{', '}']) {
            return Err(Error::PerfSyntax(text.to_owned()));
        }
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        if name.is_empty() {
            return Err(Error::Empty);
        }
        let (code, core) = match parse_code(name)? {
            Some(code) => (code, None),
            None => self.by_name(name).map(|event| (event.code, event.core))?,
        };

        let (mut user, mut kernel, mut guest, mut host) = (false, false, false, false);
        for modifier in modifiers.chars() {
            match modifier {
                'u' | 'U' => user = true,
                // With VHE the hypervisor is the kernel, and the PMU cannot tell them apart.
                'k' | 'K' | 'h' => kernel = true,
                'G' | 'g' => guest = true,
                'H' => host = true,
                ':' => {}
                _ => {
                    let spec = text.to_owned();
                    return Err(Error::Modifier { spec, modifier });
                }
            }
        }
        Ok(Spec {
            name: text.to_owned(),
            code,
            exclude_user: kernel && !user,
            exclude_kernel: user && !kernel,
            exclude_host: guest && !host,
            exclude_guest: host && !guest,
            preset: None,
            core,
        })
    }
}
