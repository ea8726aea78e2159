// SPDX-License-Identifier: MIT OR Apache-2.0

//! Why a session failed.

use std::io;

/// The result of a step of a session.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a session failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum Error {
    #[error(transparent)]
    Device(#[from] pmi_client::Error),
    #[error("cannot follow processes and their mappings")]
    Sideband(#[source] io::Error),
    #[error("perf events are refused; run it with sudo, or set kernel.perf_event_paranoid to 2")]
    Paranoid,
    #[error("cannot sample {event}: {cause}{fix}")]
    Event {
        event: String,
        cause: io::Error,
        fix: &'static str,
    },
    #[error("cannot sample through perf events")]
    Perf(#[source] io::Error),
    #[error("cannot write the recording")]
    Sink(#[source] io::Error),
}
