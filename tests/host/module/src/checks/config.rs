// SPDX-License-Identifier: GPL-2.0 OR MIT

use crate::{
    abi::*,
    parameters::{default_request, delivery, Method},
    stream::config::{Config, CpuSet, Invalid},
    stream::rate::Rate,
};

fn validate(change: impl FnOnce(&mut pmi_config)) -> Result<Config, Invalid> {
    let mut request = default_request(b"cycles", 1000).unwrap();
    change(&mut request);
    Config::new(request, 16384, CpuSet::from_iter([0, 1, 64, 1023]))
}

fn add_companion(request: &mut pmi_config) {
    request.events[request.nr_events as usize].flags = PMI_EVENT_COMPANION;
    request.nr_events += 1;
}

#[test]
fn zeroes_become_the_defaults() {
    let config = validate(|request| request.flags = PMI_CONFIG_STACKS).unwrap();
    assert_eq!((config.ring_size, config.wake_size), (1 << 20, 1 << 18));
    assert_eq!((config.max_overhead, config.stack_depth), (25, 64));
    assert!(!config.names_cpus);
}

#[test]
fn cpus_may_have_gaps() {
    assert!(validate(|_| ()).unwrap().cpus().eq([0, 1, 64, 1023]));
    assert!(validate(|request| request.cpus[1] = 1)
        .unwrap()
        .cpus()
        .eq([64]));
    assert!(validate(|request| request.cpus[0] = 4).is_err());
}

#[test]
fn periods_are_honoured_or_refused_and_never_cut() {
    for period in [1, 2, (1 << 31) - 1] {
        let config = validate(|request| request.events[0].period = period).unwrap();
        assert_eq!(config.rate(0, period), Ok(Rate::Period(period as u32)));
    }
    for period in [0, 1 << 31, 1 << 32, (1 << 32) + 1000, 1 << 63] {
        assert!(validate(|request| request.events[0].period = period).is_err());
    }
}

#[test]
fn each_rule_is_enforced() {
    let breaches: &[fn(&mut pmi_config)] = &[
        |r| r.flags = 1 << 31,
        |r| r.flags = PMI_CONFIG_ON_EXEC,
        |r| r.source = 2,
        |r| r.nr_events = 0,
        |r| r.nr_events = 9,
        |r| r.ring_size = 8192,
        |r| r.ring_size = 3 << 20,
        |r| r.ring_size = 1 << 29,
        |r| r.wake_size = (1 << 19) + 1,
        |r| r.max_overhead = 101,
        |r| r.stack_depth = 1,
        |r| (r.flags, r.stack_depth) = (PMI_CONFIG_STACKS, 128),
        |r| (r.flags, r.events[0].period) = (PMI_CONFIG_FREQUENCY, 1_000_001),
        |r| r.window = 1 << 31,
        |r| r.nr_pids = 1,
        |r| r.nr_pids = 17,
        |r| r.pids[3] = 1,
        |r| r.events[0].code = 0x10000,
        |r| r.events[0].flags = 0x20,
        |r| r.events[0].flags = PMI_EVENT_COMPANION,
        |r| r.events[0].flags = PMI_EVENT_EXCLUDE_USER | PMI_EVENT_EXCLUDE_KERNEL,
        |r| r.events[0].flags = PMI_EVENT_EXCLUDE_HOST | PMI_EVENT_EXCLUDE_GUEST,
        |r| r.events[7].code = 1,
        |r| (r.nr_events, r.events[1], r.window) = (2, r.events[0], 10),
        |r| {
            add_companion(r);
            r.events[1].period = 1;
        },
        |r| {
            add_companion(r);
            (r.nr_events, r.events[2]) = (3, r.events[0]);
        },
    ];
    for (number, breach) in breaches.iter().enumerate() {
        assert!(validate(breach).is_err(), "breach {number} was accepted");
    }
    assert_eq!(validate(add_companion).unwrap().companions(), 1);
}

#[test]
fn parameters_take_ordinary_spellings() {
    for spelling in [
        "cycles",
        "CYCLES",
        "cpu-cycles",
        "0x11",
        "0X11",
        "17",
        "r11",
        " 17\r\n",
    ] {
        let request = default_request(spelling.as_bytes(), 5).unwrap();
        assert_eq!(
            request.events[0],
            pmi_event {
                code: 0x11,
                flags: 0,
                period: 5
            },
            "{spelling}"
        );
    }
    let flags = |text: &str| default_request(text.as_bytes(), 5).map(|r| r.events[0].flags);
    assert_eq!(flags("8:u"), Ok(PMI_EVENT_EXCLUDE_KERNEL));
    assert_eq!(
        flags("8:kG"),
        Ok(PMI_EVENT_EXCLUDE_USER | PMI_EVENT_EXCLUDE_HOST)
    );
    assert_eq!(flags("8:ukGH"), Ok(0));
    for wrong in ["", "cycle", "0x", "-1", "8:x", "99999999999"] {
        assert_eq!(flags(wrong), Err(Invalid), "{wrong}");
    }
    assert_eq!(delivery(b"Chained\n"), Ok(Some(Method::Chained)));
    assert_eq!(delivery(b"AUTO"), Ok(None));
    assert_eq!(delivery(b"fast"), Err(Invalid));
}
