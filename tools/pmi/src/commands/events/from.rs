// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi events --from`: what became of an Armv7 core's event numbers.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pmi_events::pmuv2::{Fit, OldCore, Translation};
use pmi_events::{parse_code, Event};
use serde_json::{json, Value};

use crate::ui::output;

pub fn run(core: &str, numbers: &[String], as_json: bool) -> Result<ExitCode> {
    let known: Vec<&str> = OldCore::all().iter().map(|core| core.name).collect();
    let core = OldCore::by_name(core)
        .with_context(|| format!("unknown core `{core}`; choose among {}", known.join(", ")))?;
    let parse = |text: &String| {
        parse_code(text)?
            .with_context(|| format!("`{text}` is not a number such as 0x68, r68 or 104"))
    };
    let translations = core.translate(&match numbers {
        [] => core.codes(),
        _ => numbers.iter().map(parse).collect::<Result<_>>()?,
    });

    let mut out = output::stdout();
    if as_json {
        let list: Vec<Value> = translations.iter().map(|t| to_json(core, t)).collect();
        serde_json::to_writer_pretty(&mut out, &list)?;
        writeln!(out)?;
    } else {
        for line in translations.iter().flat_map(|t| describe(core, t)) {
            writeln!(out, "{line}")?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn to_json(core: &OldCore, translation: &Translation) -> Value {
    let event = |event: &Event| json!({ "name": event.name, "code": event.code, "core": event.core.map(|core| core.name) });
    let equivalent = translation.equivalent.as_ref();
    json!({
        "from": core.name,
        "code": translation.code,
        "was": translation.was,
        "equivalent": equivalent.map(|(_, new)| event(new)),
        "fit": equivalent.map(|(fit, _)| fit),
        "now_means": translation.clashes.iter().map(event).collect::<Vec<_>>(),
    })
}

fn describe(core: &OldCore, translation: &Translation) -> Vec<String> {
    let on_core = |event: &Event| {
        event
            .core
            .map_or(String::new(), |c| format!(" on {}", c.name))
    };
    let code = translation.code;
    let mut lines = vec![match &translation.was {
        Some(was) => format!("{code:#04x}: {was}"),
        None => format!("{code:#04x}: {} has no such event", core.name),
    }];
    match &translation.equivalent {
        Some((fit, event)) => {
            let how = if *fit == Fit::Same { "use" } else { "nearest:" };
            lines.push(format!(
                "  {how} {} ({:#04x}){}",
                event.name,
                event.code,
                on_core(event)
            ));
        }
        None if translation.was.is_some() => lines.push("  PMUv3 has no equivalent".into()),
        None => {}
    }
    for event in &translation.clashes {
        let (name, on_core, meaning) = (&event.name, on_core(event), &event.description);
        lines.push(format!(
            "  warning: {code:#04x} now means {name}{on_core}: {meaning}"
        ));
    }
    lines
}
