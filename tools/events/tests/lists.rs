// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `-e` accepts and refuses.

use pmi_events::{Catalog, Error, MAX_LIST_EVENTS, MAX_LIST_LENGTH, PRESETS};

const A53: u64 = 0x410f_d034;
const A55: u64 = 0x412f_d050;
const A76: u64 = 0x414f_d0b1;

fn codes(list: &str) -> Vec<u16> {
    let specs = Catalog::default().parse(list).unwrap();
    specs.iter().map(|spec| spec.code).collect()
}

fn refusal(list: &str) -> String {
    Catalog::default().parse(list).unwrap_err().to_string()
}

#[test]
fn every_spelling_gives_one_number() {
    let list = "cycles,CYCLES, cpu-cycles\r\nCpu_Cycles,,0x11,0X0011,17,r11,R0011,r0x11,";
    assert_eq!(codes(list), [0x11; 10]);
    assert_eq!(codes("l1-DCACHE-load-misses,rc_ld_spec"), [0x03, 0x90]);
}

#[test]
fn modifiers_choose_modes_and_the_name_is_kept() {
    for (text, excluded) in [
        ("cycles", [false, false, false, false]),
        ("Cycles:u", [false, true, false, false]),
        ("cycles:k", [true, false, false, false]),
        ("cycles:h", [true, false, false, false]),
        ("cycles:ukhGH", [false, false, false, false]),
        ("r11:G", [false, false, true, false]),
        ("17:uH", [false, true, false, true]),
    ] {
        let s = Catalog::default().parse_one(text).unwrap();
        let found = [
            s.exclude_user,
            s.exclude_kernel,
            s.exclude_host,
            s.exclude_guest,
        ];
        assert_eq!((s.name.as_str(), found), (text, excluded));
    }
}

#[test]
fn presets_expand_with_their_modifiers_and_repeat_nothing() {
    assert_eq!(codes("CPU"), [0x11, 0x08, 0x23, 0x24]);
    assert_eq!(codes("instructions,cpu,cpu,r11"), [0x08, 0x11, 0x23, 0x24]);
    assert_eq!(codes("cycles:k,cpu").len(), 5);
    for preset in PRESETS {
        let list = format!("{}:u", preset.name);
        let specs = Catalog::default().parse(&list).unwrap();
        assert!((4..=6).contains(&specs.len()));
        for spec in specs {
            assert!(spec.exclude_kernel && spec.name.ends_with(":u"));
            assert_eq!(spec.preset, Some(preset.name));
        }
    }
}

#[test]
fn a_vendor_event_belongs_to_its_core() {
    let spec = Catalog::new([A55, A76]).parse_one("l2d_ws_mode").unwrap();
    assert_eq!(spec.code, 0xc3);
    assert!(spec.applies_to(A55) && !spec.applies_to(A76));
    assert!(refusal("l2d_ws_mode").contains("cortex-a55"));
    assert_eq!(Catalog::new([A53]).by_code(0xc9).unwrap().name, "BR_COND");
    assert_eq!(Catalog::new([A53, A55]).by_code(0xc9), None);
}

#[test]
fn each_refusal_names_its_cause() {
    for (list, words) in [
        ("cylces", "did you mean `cycles`"),
        ("instrucions:u", "did you mean `instructions`"),
        ("L1D_CACHE_REFIL", "did you mean `l1d_cache_refill`"),
        ("zzzz", "`pmi events` lists them"),
        ("cycles:p", "unknown modifier `p`"),
        ("0x10000", "too large"),
        ("99999999999999999999999", "too large"),
        ("task-clok", "did you mean `task-clock`"),
        ("cs:u", "only in the kernel"),
        (
            "sched:no_such_thing",
            "the tracepoint `sched:no_such_thing`",
        ),
        ("{cycles,instructions}:S", "--companion"),
        ("{cycles,instructions", "write a group"),
        ("{cycles,{r8}}", "write a group"),
        ("{cycles}u", "write a group"),
        ("armv8_pmuv3/event=0x11/", "plain list"),
        (" ,", "no event"),
        (":u", "no event"),
    ] {
        assert!(refusal(list).contains(words), "{list}: {}", refusal(list));
    }
}

#[test]
fn braces_group_events_and_share_their_modifiers() {
    let specs = Catalog::default()
        .parse("r1,{cycles, r8:G}:u,{r2,r3} r4")
        .unwrap();
    let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
    assert_eq!(names, ["r1", "cycles:u", "r8:G:u", "r2", "r3", "r4"]);
    let groups: Vec<_> = specs.iter().map(|spec| spec.group).collect();
    assert_eq!(groups, [None, Some(1), Some(1), Some(3), Some(3), None]);
    assert_eq!(specs[2].modifiers(), ":uG");
}

#[test]
fn software_events_have_perfs_names_and_numbers() {
    let specs = Catalog::default()
        .parse("CPU-clock,task_clock,faults:u,cs,migrations")
        .unwrap();
    let found = specs
        .iter()
        .map(|spec| spec.kernel.map(|event| (event.kind, event.config)));
    assert!(found.eq((0..5).map(|config| Some((1, config)))));
}

#[test]
fn lists_have_limits() {
    let parse = |list: String| Catalog::default().parse(&list);
    assert!(parse("17,".repeat(MAX_LIST_EVENTS)).is_ok());
    let too_many = parse("17,".repeat(MAX_LIST_EVENTS + 1));
    let too_long = parse("x".repeat(MAX_LIST_LENGTH + 1));
    assert!(matches!(too_many, Err(Error::TooLong)));
    assert!(matches!(too_long, Err(Error::TooLong)));
}
