// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads events from JSON: perf's `pmu-events`, Arm's PMU data and Arm's telemetry files.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::{parse_code, Error, Event, Kind};

/// The most bytes in a file of events.
pub const MAX_FILE_SIZE: usize = 8 << 20;
const MAX_NAME_LENGTH: usize = 128;

/// Reads a file, or every `.json` in a folder, which is how perf keeps one core's events.
pub(crate) fn load(path: &Path) -> Result<Vec<Event>, Error> {
    let blame = |path: &Path, problem: String| Error::File {
        path: path.to_owned(),
        problem,
    };
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .map_err(|error| blame(path, error.to_string()))?;
        files.retain(|file| (file.extension()).is_some_and(|e| e.eq_ignore_ascii_case("json")));
        files.sort();
    }
    if files.is_empty() {
        return Err(blame(path, "this folder has no .json file".to_owned()));
    }
    let mut events = Vec::new();
    for file in &files {
        let parsed = read(file).and_then(|json| parse(&json));
        events.extend(parsed.map_err(|problem| blame(file, problem))?);
    }
    Ok(events)
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn parse(json: &str) -> Result<Vec<Event>, String> {
    if json.len() > MAX_FILE_SIZE {
        let mebibytes = MAX_FILE_SIZE >> 20;
        return Err(format!("a file of events may have {mebibytes} MiB"));
    }
    let root: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("not JSON in UTF-8: {error}"))?;
    let entries: Vec<(Option<&str>, &Value)> = match (&root, field(&root, &["events"])) {
        (Value::Array(list), _) | (_, Some(Value::Array(list))) => {
            list.iter().map(|entry| (None, entry)).collect()
        }
        (_, Some(Value::Object(map))) => map.iter().map(|(k, v)| (Some(&**k), v)).collect(),
        _ => return Err("expected perf's list of events, or Arm's object with `events`".into()),
    };
    let mut events = Vec::new();
    for (index, (key, entry)) in entries.into_iter().enumerate() {
        let event = parse_entry(key, entry);
        events.extend(event.map_err(|problem| format!("entry {}: {problem}", index + 1))?);
    }
    Ok(events)
}

/// Gives `None` for what these files hold besides a core's own named events.
fn parse_entry(key: Option<&str>, entry: &Value) -> Result<Option<Event>, String> {
    let has = |names| field(entry, names).is_some();
    let text = |names| field(entry, names).and_then(Value::as_str);
    if has(&["ArchStdEvent", "MetricName", "MetricExpr", "Unit"]) {
        return Ok(None);
    }
    let code = field(entry, &["EventCode", "code"]);
    let Some(name) = text(&["EventName", "name"]).or(key).map(str::trim) else {
        // Arm lists some signals by number or by trace bit alone.
        return match code.is_some() || has(&["description"]) {
            true => Ok(None),
            false => Err("expected `EventName` and `EventCode`, or `name` and `code`".into()),
        };
    };
    let number = match code {
        Some(Value::String(code)) => parse_code(code).ok().flatten(),
        Some(code) => code.as_u64().and_then(|code| code.try_into().ok()),
        None if has(&["event_bits", "event_lsb", "trace_lsb"]) => return Ok(None),
        None => None,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    if name.len() > MAX_NAME_LENGTH || name.is_empty() || !name.chars().all(is_plain) {
        return Err(format!(
            "a name may have {MAX_NAME_LENGTH} letters, digits, `_`, `-` and `.`, and no other"
        ));
    }
    let code = number.ok_or_else(|| format!("{name} needs a code from 0 to 0xffff"))?;
    let description = text(&[
        "BriefDescription",
        "title",
        "description",
        "PublicDescription",
    ]);
    let words: Vec<&str> = description.unwrap_or("").split_whitespace().collect();
    Ok(Some(Event {
        name: name.to_ascii_uppercase().into(),
        code,
        description: words.join(" ").into(),
        kind: Kind::File,
        core: None,
    }))
}

/// The first of `names` that `object` has, in any letter case.
fn field<'a>(object: &'a Value, names: &[&str]) -> Option<&'a Value> {
    let object = object.as_object()?;
    names.iter().find_map(|name| {
        let mut fields = object.iter();
        fields.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
    })
}
