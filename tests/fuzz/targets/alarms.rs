// SPDX-License-Identifier: MIT OR Apache-2.0

//! An alarm is refused, or can be evaluated and asks only for the names that it lists.

#![no_main]

use pmi_counting::alarm::Alarm;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(alarm) = Alarm::parse(text) {
        let value = alarm.value(|name| Some(alarm.names()[name].len() as f64));
        assert!(!value.is_some_and(f64::is_nan));
    }
});
