// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fetches files by build-id from debuginfod servers, into the cache that gdb and perf share.

use std::cell::RefCell;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, ensure, Context, Result};
use pmi_recording::BuildId;

use super::elf::Elf;
use super::problem::{Problem, Problems};
use super::sources::DebugServers;

/// An empty file in the cache says that no server had it. This is how long that is believed.
const MISS_LASTS: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    DebugInfo,
    Executable,
}

pub(super) struct Client {
    settings: DebugServers,
    /// A server that fails is not asked again, so it costs one time limit and not one a file.
    working: RefCell<Vec<String>>,
}

impl Client {
    pub fn new(settings: DebugServers) -> Self {
        // This fails only if the program has chosen its ciphers already.
        #[allow(deprecated)] // The other provider takes a board many minutes to compile.
        let _ = rustls::crypto::ring::default_provider().install_default();
        Self {
            working: RefCell::new(settings.urls.clone()),
            settings,
        }
    }

    pub fn fetch(&self, id: &BuildId, kind: Kind, problems: &Problems) -> Option<Elf> {
        let kind = match kind {
            Kind::DebugInfo => "debuginfo",
            Kind::Executable => "executable",
        };
        let cached = self.settings.cache.join(id.to_string()).join(kind);
        if let Ok(elf) = open(&cached, id) {
            return Some(elf);
        }
        if is_recent_miss(&cached) {
            return None;
        }
        let urls = self.working.borrow().clone();
        for url in &urls {
            let address = format!("{}/buildid/{id}/{kind}", url.trim_end_matches('/'));
            match self.download(&address, id, &cached) {
                Ok(Some(elf)) => return Some(elf),
                Ok(None) => {}
                Err(error) => {
                    self.working.borrow_mut().retain(|other| other != url);
                    problems.add(Problem::warning(format!(
                        "cannot fetch {address}: {error:#}; check DEBUGINFOD_URLS"
                    )));
                }
            }
        }
        if !urls.is_empty() && self.working.borrow().len() == self.settings.urls.len() {
            // Failing to note the miss only means asking again next time.
            let _ = folder_of(&cached).and_then(|_| Ok(fs::File::create(&cached)?));
        }
        None
    }

    /// `None` if the server does not have the file.
    fn download(&self, address: &str, id: &BuildId, cached: &Path) -> Result<Option<Elf>> {
        let settings = &self.settings;
        let agent: ureq::Agent = ureq::Agent::config_builder()
            .timeout_resolve(settings.patience)
            .timeout_connect(settings.patience)
            .timeout_recv_response(settings.patience)
            .timeout_global(settings.time_limit)
            .build()
            .into();
        let body = match agent.get(address).call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            response => response?.into_body(),
        };
        let (size, most) = (body.content_length(), settings.size_limit);
        let too_large = || anyhow!("it is larger than {most} bytes (DEBUGINFOD_MAXSIZE)");
        ensure!(size.unwrap_or(0) <= most, too_large());

        let mut file = tempfile::NamedTempFile::new_in(folder_of(cached)?)?;
        let mut body = body.into_reader().take(most.saturating_add(1));
        let copied = match settings.progress {
            Some(watch) => io::copy(&mut watch(address, size, &mut body), &mut file)?,
            None => io::copy(&mut body, &mut file)?,
        };
        ensure!(copied <= most, too_large());
        let mut elf = open(file.path(), id).context("it sent a wrong file")?;
        file.persist(cached)?;
        elf.path = Some(cached.into());
        Ok(Some(elf))
    }
}

fn open(path: &Path, id: &BuildId) -> Result<Elf> {
    let elf = Elf::open(path)?;
    ensure!(elf.build_id.as_ref() == Some(id), "build-id mismatch");
    Ok(elf)
}

fn folder_of(cached: &Path) -> Result<PathBuf> {
    let folder = cached.with_file_name("");
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

fn is_recent_miss(cached: &Path) -> bool {
    let empty = fs::metadata(cached).ok().filter(|file| file.len() == 0);
    let age = empty.and_then(|file| file.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age < MISS_LASTS)
}
