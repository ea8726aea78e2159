// SPDX-License-Identifier: MIT OR Apache-2.0

//! Parses what follows `-e`: a list of `EVENT[:MODIFIERS]`.

use crate::aliases::{same_name, PRESETS};
use crate::{parse_code, Catalog, Core, Error, KernelEvent, MAX_LIST_EVENTS, MAX_LIST_LENGTH};

/// An event to count or sample, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// As the user typed it, with its modifiers: `cycles:u`.
    pub name: String,
    /// The PMUv3 event number; 0 for one of the kernel's events.
    pub code: u16,
    /// Which of the kernel's events it is, if it is none of the PMU's.
    pub kernel: Option<KernelEvent>,
    /// Events that were written in one pair of braces share a number.
    pub group: Option<usize>,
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

    /// Leaves the kernel out, unless the user chose the modes or the event happens only there.
    pub fn default_to_user(&mut self) {
        let (name, modifiers) = self.name.split_once(':').unwrap_or((&self.name, ""));
        let can_be_user = self.kernel.is_none_or(KernelEvent::happens_in_user_mode);
        if can_be_user && !modifiers.contains(['u', 'U', 'k', 'K', 'h']) {
            self.exclude_kernel = true;
            self.name = format!("{name}{}", self.modifiers());
        }
    }

    /// Whether both are the same event, in whatever modes.
    pub fn same_event(&self, other: &Spec) -> bool {
        (self.code, self.core, self.kernel) == (other.code, other.core, other.kernel)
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

/// Each item of a list, with its group's modifiers and number.
fn items(list: &str) -> Result<Vec<(String, Option<usize>)>, Error> {
    let is_separator = |c: char| c == ',' || c.is_whitespace();
    let (mut items, mut rest) = (Vec::new(), list.trim_start_matches(is_separator));
    while !rest.is_empty() {
        let (members, group) = match rest.strip_prefix('{') {
            Some(inside) => {
                let members;
                (members, rest) = inside
                    .split_once('}')
                    .ok_or(Error::Group(list.to_owned()))?;
                (members, Some(items.len()))
            }
            None => ("", None),
        };
        let (word, after) = rest.split_once(is_separator).unwrap_or((rest, ""));
        let is_suffix = word.is_empty() || word.starts_with(':');
        if members.contains('{') || word.contains(['{', '}']) || (group.is_some() && !is_suffix) {
            return Err(Error::Group(list.to_owned()));
        }
        let members = members
            .split(is_separator)
            .filter(|member| !member.is_empty());
        items.extend(members.map(|member| (format!("{member}{word}"), group)));
        items.extend(group.is_none().then(|| (word.to_owned(), None)));
        rest = after.trim_start_matches(is_separator);
    }
    Ok(items)
}

/// Whether `text`, after an unknown name and a colon, is a tracepoint's name and not modifiers.
fn is_tracepoint_name(text: &str) -> bool {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_word && text.chars().any(|c| !"uUkKhGgHpPS".contains(c))
}

impl Catalog {
    /// Parses events and presets that commas or blanks separate and braces group, within [`MAX_LIST_LENGTH`] and
    /// [`MAX_LIST_EVENTS`]. The result is never empty. For several `-e`, join them with commas.
    pub fn parse(&self, list: &str) -> Result<Vec<Spec>, Error> {
        if list.len() > MAX_LIST_LENGTH {
            return Err(Error::TooLong);
        }
        let mut specs: Vec<Spec> = Vec::new();
        for (item, group) in items(list)? {
            for spec in self.expand(&item)? {
                let spec = Spec { group, ..spec };
                // A counter is too scarce to spend on what a preset merely repeats.
                let twin = specs.iter_mut().find(|old| {
                    old.same_event(&spec)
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
        let (name, mut modifiers) = text.split_once(':').unwrap_or((text, ""));
        if name.is_empty() {
            return Err(Error::Empty);
        }
        let (second, after) = modifiers.split_once(':').unwrap_or((modifiers, ""));
        let (code, core, kernels_own) = match (parse_code(name)?, KernelEvent::software(name)) {
            (Some(code), _) => (code, None, None),
            (None, software @ Some(_)) => (0, None, software),
            (None, None) => match self.by_name(name) {
                Err(Error::Unknown { .. }) if is_tracepoint_name(second) => {
                    modifiers = after;
                    (0, None, Some(KernelEvent::tracepoint(name, second)?))
                }
                found => found.map(|event| (event.code, event.core, None))?,
            },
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
        if user && !kernel && kernels_own.is_some_and(|event| !event.happens_in_user_mode()) {
            return Err(Error::NeverInUserMode(text.to_owned()));
        }
        Ok(Spec {
            name: text.to_owned(),
            code,
            kernel: kernels_own,
            group: None,
            exclude_user: kernel && !user,
            exclude_kernel: user && !kernel,
            exclude_host: guest && !host,
            exclude_guest: host && !guest,
            preset: None,
            core,
        })
    }
}
