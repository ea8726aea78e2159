// SPDX-License-Identifier: MIT OR Apache-2.0

//! Splits the bytes of a perf ring into records.

use linux_perf_event_reader::{
    Endianness, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType,
};
use pmi_client::perf::sys;
use zerocopy::FromBytes;

/// How the records of an event with these attributes are laid out.
pub(crate) fn layout(attributes: &sys::perf_event_attr) -> RecordParseInfo {
    let size = size_of_val(attributes);
    // SAFETY: The structure has no padding, and `perf::attributes` zeroes all of it, so each of
    // its bytes is initialised.
    let bytes =
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(attributes).cast::<u8>(), size) };
    let parsed = PerfEventAttr::parse::<_, byteorder::NativeEndian>(bytes);
    RecordParseInfo::new(
        &parsed.expect("our attributes are valid").0,
        Endianness::NATIVE,
    )
}

#[derive(FromBytes)]
#[repr(C)]
struct Header {
    kind: u32,
    misc: u16,
    size: u16,
}

/// The records in `bytes`.
pub(crate) fn split(
    mut bytes: &[u8],
    layout: RecordParseInfo,
) -> impl Iterator<Item = RawEventRecord<'_>> {
    std::iter::from_fn(move || {
        let (Header { kind, misc, size }, _) = Header::read_from_prefix(bytes).ok()?;
        let record;
        (record, bytes) = bytes.split_at_checked(size.into())?;
        let body = RawData::Single(record.get(size_of::<Header>()..)?);
        Some(RawEventRecord::new(RecordType(kind), misc, body, layout))
    })
}
