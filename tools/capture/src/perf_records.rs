// SPDX-License-Identifier: MIT OR Apache-2.0

//! Splits the bytes of a perf ring into records.

use linux_perf_event_reader::{
    Endianness, EventRecord, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType,
};
use pmi_client::perf::sys;
use zerocopy::FromBytes;

/// How the records of an event with these attributes are laid out.
pub(crate) fn layout(attributes: &sys::perf_event_attr) -> RecordParseInfo {
    // The layout does not depend on what is counted, and the parser knows only some events.
    let attributes = &sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        config: sys::PERF_COUNT_SW_DUMMY.into(),
        ..*attributes
    };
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

/// The bytes of each record in `bytes`.
pub(crate) fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let size = Header::read_from_prefix(bytes).ok()?.0.size.into();
        let record;
        (record, bytes) = bytes.split_at_checked(size).filter(|_| size != 0)?;
        Some(record)
    })
}

/// One of [`pieces`].
pub(crate) fn record(piece: &[u8], layout: RecordParseInfo) -> Option<RawEventRecord<'_>> {
    let (Header { kind, misc, .. }, body) = Header::read_from_prefix(piece).ok()?;
    let body = RawData::Single(body);
    Some(RawEventRecord::new(RecordType(kind), misc, body, layout))
}

/// The records in `bytes`.
pub(crate) fn split(
    bytes: &[u8],
    layout: RecordParseInfo,
) -> impl Iterator<Item = RawEventRecord<'_>> {
    pieces(bytes).map_while(move |piece| record(piece, layout))
}

/// How many records `raw` says were lost; 0 for any other kind.
pub(crate) fn lost_by(raw: &RawEventRecord) -> u64 {
    match (raw.record_type == RecordType::LOST).then(|| raw.parse()) {
        Some(Ok(EventRecord::Lost(lost))) => lost.count,
        _ => 0,
    }
}
