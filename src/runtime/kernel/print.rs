// SPDX-License-Identifier: GPL-2.0

//! The kernel's log, and panics.

use crate::glue;
use core::fmt::{self, Write};

/// What does not fit is left out.
struct Line {
    bytes: [u8; 256],
    length: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.bytes.iter_mut().skip(self.length).zip(text.bytes()) {
            *place = byte;
            self.length += 1;
        }
        Ok(())
    }
}

pub const ERROR: u32 = 3;
pub const WARNING: u32 = 4;
pub const INFO: u32 = 6;

pub fn log(level: u32, message: fmt::Arguments<'_>) {
    let mut line = Line {
        bytes: [0; 256],
        length: 0,
    };
    // A `Line` never fails, and a value that does has still written what it could.
    let _ = line.write_fmt(message);
    let text = line.bytes[..line.length].trim_ascii_end();
    // SAFETY: It reads that many bytes of the text.
    unsafe { glue::pmi_glue_log(level, text.as_ptr(), text.len() as u32) }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    log(ERROR, format_args!("{info}"));
    loop {
        // SAFETY: It ends this task, as the real crate does after a panic.
        unsafe { glue::pmi_glue_bug() }
    }
}

#[macro_export]
macro_rules! pr_err {
    ($($message:tt)*) => { $crate::print::log($crate::print::ERROR, format_args!($($message)*)) };
}

#[macro_export]
macro_rules! pr_warn {
    ($($message:tt)*) => { $crate::print::log($crate::print::WARNING, format_args!($($message)*)) };
}

#[macro_export]
macro_rules! pr_info {
    ($($message:tt)*) => { $crate::print::log($crate::print::INFO, format_args!($($message)*)) };
}
