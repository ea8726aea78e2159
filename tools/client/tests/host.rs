// SPDX-License-Identifier: MIT OR Apache-2.0

//! The parts of the library that need no device.

use pmi_client::abi::*;
use pmi_client::process::{vm_name, Held};
use pmi_client::{cpus, describe_warnings, DecodeError, Mode, Record, Records, Wire};

fn detailed_sample() -> Vec<u8> {
    let flags = PMI_SAMPLE_VMID | PMI_SAMPLE_GAP | PMI_SAMPLE_DETAIL | PMI_SAMPLE_WINDOW;
    let header = pmi_header {
        size: 96,
        kind: 2,
        flags: flags as u8,
        cpu: 300,
        event: 1,
        mode: 3,
    };
    let sample = pmi_sample {
        header,
        pid: PMI_UNKNOWN_PID,
        tid: 5,
        ..Default::default()
    };
    let detail = pmi_detail {
        nr_counts: 1,
        nr_kernel: 2,
        nr_user: 1,
        reserved: 0,
        window_length: 9,
        window_pc: 8,
    };
    let words: Vec<u8> = [10u64, 11, 12, 13]
        .into_iter()
        .flat_map(u64::to_ne_bytes)
        .collect();
    [sample.as_bytes(), detail.as_bytes(), &words].concat()
}

#[test]
fn a_sample_is_decoded_at_any_alignment_after_unknown_kinds() {
    let unknown = pmi_header {
        size: 8,
        kind: 200,
        ..Default::default()
    };
    let bytes = [&[0], unknown.as_bytes(), &detailed_sample()].concat();
    let records: Vec<_> = Records::new(&bytes[1..]).collect();
    let [Ok(Record::Sample(sample))] = &records[..] else {
        panic!("{records:?}")
    };
    assert_eq!(
        (sample.cpu, sample.event, sample.mode),
        (300, 1, Mode::GuestKernel)
    );
    assert_eq!(
        (sample.pid, sample.tid, sample.vmid, sample.cgroup),
        (None, Some(5), Some(0), None)
    );
    assert!(sample.gap() && !sample.throttled() && !sample.aarch32() && !sample.truncated());
    assert_eq!(
        sample.window.map(|window| (window.pc, window.length)),
        Some((8, 9))
    );
    let parts = [&sample.counts, &sample.kernel_stack, &sample.user_stack];
    assert_eq!(
        parts.map(|words| words.clone().collect::<Vec<_>>()),
        [vec![10], vec![11, 12], vec![13]]
    );
}

#[test]
fn a_bad_record_ends_the_iteration_with_its_reason() {
    let size = |size| DecodeError::Size { kind: 2, size };
    for (at, value, expected) in [
        (0, 0, size(0)),
        (0, 95, size(95)),
        (0, 40, size(40)),
        (0, 104, DecodeError::Truncated),
        (7, 5, DecodeError::Mode(5)),
        (50, 2, size(96)),
    ] {
        let mut bytes = detailed_sample();
        bytes[at] = value;
        let errors: Vec<_> = Records::new(&bytes).map(Result::err).collect();
        assert_eq!(errors, [Some(expected)]);
    }
}

#[test]
fn lists_of_cpus_are_parsed_and_printed() {
    let list = cpus::parse_list(" 7, 0-2 ,1,1023\r\n").unwrap();
    assert_eq!(list, [0, 1, 2, 7, 1023]);
    assert_eq!(cpus::format_list(&list), "0-2,7,1023");
    assert_eq!(cpus::from_bitmap(&[5, 1 << 63]), [0, 2, 127]);
    for bad in ["3-1", "a", "-1", "1-", "1024", "0-4294967295"] {
        assert!(cpus::parse_list(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_vm_is_named_by_its_monitors_arguments() {
    for (line, name) in [
        ("qemu -name guest=web,debug-threads=on", Some("web")),
        ("qemu -name a,,b,process=p", Some("a,b")),
        ("qemu -name debug-threads=on,guest=db", Some("db")),
        ("lkvm run --name=small", Some("small")),
        ("firecracker --id 7f --idle", Some("7f")),
        ("qemu -name debug-threads=on", None),
        ("qemu -namespace x -name", None),
    ] {
        assert_eq!(
            vm_name(&line.split(' ').collect::<Vec<_>>()).as_deref(),
            name,
            "{line}"
        );
    }
}

#[test]
fn a_command_has_the_status_that_a_shell_gives() {
    let status = |script| {
        Held::spawn(&["sh", "-c", script])
            .unwrap()
            .release()
            .unwrap()
            .wait()
    };
    assert_eq!(status("exit 7").unwrap(), 7);
    assert_eq!(status("kill -PIPE $$").unwrap(), 141);
    assert_eq!(
        Held::spawn(&["pmi-no-such-command"]).unwrap_err().status(),
        127
    );
    assert_eq!(Held::spawn(&["/"]).unwrap_err().status(), 126);
}

#[test]
fn every_warning_has_a_sentence() {
    let sentences = describe_warnings(PMI_WARN_DETACHED | 0x100);
    assert!(
        sentences.len() == 2 && sentences[0].contains("setuid") && sentences[1].ends_with("0x100")
    );
}
