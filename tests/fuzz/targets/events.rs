// SPDX-License-Identifier: MIT OR Apache-2.0

//! A list of events is refused, or each event parses back from its number. Event files never panic.

#![no_main]

use std::sync::LazyLock;

use pmi_events::Catalog;

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);

libfuzzer_sys::fuzz_target!(|text: &str| {
    for spec in CATALOG.parse(text).unwrap_or_default() {
        let again = CATALOG.spec(spec.code, &spec.modifiers()).unwrap();
        assert!(again.code == spec.code && again.same_modes(&spec));
    }
    if text.starts_with(['[', '{']) {
        let _ = Catalog::default().load_json(text);
    }
});
