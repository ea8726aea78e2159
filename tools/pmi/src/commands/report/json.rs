// SPDX-License-Identifier: MIT OR Apache-2.0

//! A report for programs to read. Fields may be added, but none may change its meaning.

use std::io::{self, Write};

use pmi_analysis::report::{Key, Metric, Neighbour, Report, Row, Sharing, Value};
use pmi_analysis::tree::Node;
use pmi_analysis::Profile;
use serde_json::{json, Map, Value as Json};

use super::operations;
use super::view::View;
use crate::ui::output::printable_json;

/// Prints `document` on one line or on many.
pub fn print(out: &mut impl Write, document: &Json, is_pretty: bool) -> io::Result<()> {
    let text = if is_pretty {
        format!("{document:#}")
    } else {
        document.to_string()
    };
    writeln!(out, "{}", printable_json(&text))
}

pub fn document(view: &View, reports: &[Report]) -> Json {
    let about = &view.profile.about;
    let events = reports.iter().map(|report| {
        let event = &about.events[report.event];
        json!({
            "name": event.name,
            "code": about.code(report.event),
            "samples": report.samples,
            "weight": report.weight,
            "unit": if event.is_clock() { "nanoseconds" } else { "events" },
        })
    });
    let rows = reports.iter().flat_map(|report| {
        let metrics = Metric::available(about, report.event);
        report
            .rows
            .iter()
            .map(move |one| row(view, report, &metrics, one))
    });
    let problems = view
        .profile
        .problems()
        .into_iter()
        .map(|problem| problem.message);
    let blind_spots = about.blind_spots().into_iter().map(String::from);
    json!({
        "samples": about.samples,
        "lost": about.lost,
        "throttled": about.throttled,
        "truncated": about.truncated,
        "exact_pcs": about.is_exact(),
        "mean_skid": about.mean_skid(),
        "seconds": about.duration() as f64 / 1e9,
        "guest_split": match (view.profile.has_guests(), about.splits_guests) {
            (false, _) => None,
            (_, false) => Some("sampled"),
            (_, true) => Some("counted"),
        },
        "warnings": about.warnings.iter().cloned().chain(blind_spots).chain(problems).collect::<Vec<_>>(),
        "events": events.collect::<Vec<_>>(),
        "rows": rows.collect::<Vec<_>>(),
    })
}

/// Each report's tree, as one list in which a node is followed by its subtrees.
pub fn trees(profile: &Profile, reports: &[Report], trees: &[Vec<Node>]) -> Json {
    let nodes = reports.iter().zip(trees).flat_map(|(report, tree)| {
        tree.iter().map(move |node| {
            let mut fields =
                Json::Object(keys(&[Key::Symbol], std::slice::from_ref(&node.function)));
            fields["dso"] = json!(&*node.dso);
            fields["event"] = json!(profile.about.events[report.event].name);
            fields["depth"] = json!(node.depth);
            fields["percent"] = json!(report.percent(node.own));
            fields["total_percent"] = json!(report.percent(node.total));
            fields
        })
    });
    nodes.collect()
}

/// The fields that say which row this is.
pub fn keys(keys: &[Key], values: &[Value]) -> Map<String, Json> {
    let mut fields = Map::new();
    for (key, value) in keys.iter().zip(values) {
        let json = match value {
            Value::Number(number) | Value::InGuest { host: number, .. } => json!(number),
            other => json!(other.to_string()),
        };
        fields.insert(key.name().into(), json);
        if let Value::Function { guest, origin, .. } = value {
            fields.insert("origin".into(), json!(origin.as_deref()));
            fields.insert("guest".into(), json!(guest));
        }
        if let Value::InGuest {
            process, thread, ..
        } = value
        {
            fields.insert("guest_process".into(), json!(process));
            if *key == Key::Tid {
                fields.insert("guest_tid".into(), json!(thread));
            }
        }
    }
    fields
}

fn row(view: &View, report: &Report, metrics: &[Metric], row: &Row) -> Json {
    let about = &view.profile.about;
    let mut fields = keys(view.keys, &row.values);
    let mut set = |name: &str, value: Json| {
        fields.entry(name).or_insert(value);
    };
    set("event", json!(about.events[report.event].name));
    set("samples", json!(row.samples));
    set("weight", json!(row.weight));
    set("percent", json!(report.percent(row.weight)));
    if view.keys.contains(&Key::Vm) {
        let vmids = row.vm().map_or(&[][..], |vm| &vm.vmids);
        set("pid", json!(row.vm().and_then(|vm| vm.pid)));
        set("vmid", json!(vmids.last()));
        set("vmids", json!(vmids));
        set("guest_user_percent", json!(report.percent(row.guest_user)));
        set(
            "guest_kernel_percent",
            json!(report.percent(row.guest_kernel)),
        );
        set("host_percent", json!(report.percent(row.host)));
    }
    if about.is_exact() {
        set("operations", operations::fields(&row.operations));
    }
    if view.keys.contains(&Key::Cacheline) {
        set("cpus", json!(row.sharing.cpus()));
        set("sharers", sharers(&row.sharing));
    }
    if about.has_windows && report.event == 0 {
        let values = metrics
            .iter()
            .map(|m| (m.name().into(), json!(m.of(&row.windows))));
        set("windows", json!(row.windows.count));
        let counts = about.window_events().zip(&row.windows.counts);
        set(
            "window_counts",
            counts
                .map(|(event, &count)| (event.name.clone(), count))
                .collect(),
        );
        set("metrics", Json::Object(values.collect()));
    }
    if view.totals {
        set("total_percent", json!(report.percent(row.total)));
    }
    if view.calls {
        let list = |calls: &[Neighbour]| {
            let call = |call: &Neighbour| {
                let mut fields = keys(&[Key::Symbol], std::slice::from_ref(&call.function));
                fields.insert("percent".into(), json!(report.percent(call.weight)));
                Json::Object(fields)
            };
            calls.iter().map(call).collect()
        };
        set("callers", list(&row.callers));
        set("callees", list(&row.callees));
    }
    Json::Object(fields)
}

fn sharers(sharing: &Sharing) -> Json {
    let users = sharing.users().into_iter().map(|user| {
        let values = [user.tid.clone(), user.function.clone()];
        let mut all = keys(&[Key::Tid, Key::Symbol], &values);
        all.insert("offset".into(), json!(user.offset));
        all.insert("operations".into(), operations::fields(user.operations));
        Json::Object(all)
    });
    users.collect()
}
