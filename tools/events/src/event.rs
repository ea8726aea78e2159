// SPDX-License-Identifier: MIT OR Apache-2.0

//! One event, the built-in tables of them, and the spellings of an event's number.

use std::borrow::Cow;

use serde::Serialize;

use crate::table::rows;
use crate::{aliases, Core, Error};

/// Who gives an event its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// The architecture.
    Common,
    /// The core's maker, who is advised to follow Arm's list.
    Recommended,
    /// The core's maker alone.
    Vendor,
    /// A file that the user loaded.
    File,
}

/// An event that has a name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// In capitals, as Arm writes it.
    pub name: Cow<'static, str>,
    /// The PMUv3 event number.
    pub code: u16,
    /// One line.
    pub description: Cow<'static, str>,
    /// Who defines it.
    pub kind: Kind,
    /// For a vendor event, the one core on which the number has this meaning.
    pub core: Option<&'static Core>,
}

impl Event {
    /// What perf calls this event.
    pub fn aliases(&self) -> Vec<&'static str> {
        match self.kind {
            Kind::Common | Kind::Recommended => aliases::of(self.code).collect(),
            Kind::Vendor | Kind::File => Vec::new(),
        }
    }
}

/// The events of a built-in table.
pub(crate) fn table(
    text: &'static str,
    kind: Kind,
    core: Option<&'static Core>,
) -> impl Iterator<Item = Event> {
    rows(text).map(move |(code, name, description)| Event {
        name: name.into(),
        code,
        description: description.into(),
        kind,
        core,
    })
}

/// The events that `core` alone has.
pub(crate) fn vendor_events(core: &'static Core) -> impl Iterator<Item = Event> {
    table(core.own, Kind::Vendor, Some(core))
}

/// Whether PMCEID0 and PMCEID1 have a bit for `code`, and so tell whether a core counts it.
pub fn is_in_pmceid_range(code: u16) -> bool {
    matches!(code, 0..=0x3f | 0x4000..=0x403f)
}

/// Reads `17`, `0x11` or perf's `r11`. Text that is no number gives `None`.
pub fn parse_code(text: &str) -> Result<Option<u16>, Error> {
    let lower = text.trim().to_ascii_lowercase();
    let hex = ["r0x", "0x", "r"]
        .iter()
        .find_map(|prefix| lower.strip_prefix(prefix));
    let (digits, radix) = hex.map_or((lower.as_str(), 10), |digits| (digits, 16));
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return Ok(None);
    }
    u16::from_str_radix(digits, radix)
        .map(Some)
        .map_err(|_| Error::TooLarge(text.to_owned()))
}
