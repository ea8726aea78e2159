// SPDX-License-Identifier: MIT OR Apache-2.0

//! The whole terminal, for the commands that draw on it.

use std::io;
use std::ops::{Deref, DerefMut};

use ratatui::style::{Color, Style};
use ratatui::DefaultTerminal;

use super::output;
use super::table::{HOT, WARM};

/// Gives the terminal back as it was when dropped.
pub struct Terminal(DefaultTerminal);

impl Terminal {
    pub fn new() -> io::Result<Self> {
        ratatui::try_init()
            .inspect_err(|_| ratatui::restore())
            .map(Self)
    }
}

impl Deref for Terminal {
    type Target = DefaultTerminal;

    fn deref(&self) -> &DefaultTerminal {
        &self.0
    }
}

impl DerefMut for Terminal {
    fn deref_mut(&mut self) -> &mut DefaultTerminal {
        &mut self.0
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        ratatui::restore();
    }
}

/// The colour of a row with this percentage.
pub fn style(heat: f64) -> Style {
    match heat {
        _ if !output::wants_colour() => Style::new(),
        HOT.. => Style::new().fg(Color::Red),
        WARM.. => Style::new().fg(Color::Green),
        _ => Style::new(),
    }
}
