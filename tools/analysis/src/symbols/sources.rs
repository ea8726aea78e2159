// SPDX-License-Identifier: MIT OR Apache-2.0

//! The places that the user gives for finding names.

use std::convert::Infallible;
use std::env;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};

/// Where to look for names, beyond the recording and the paths in it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sources {
    /// Stands for the recorded machine's `/`.
    pub sysroot: Option<PathBuf>,
    /// Folders of programs and debug files.
    pub debug_dirs: Vec<PathBuf>,
    /// The host's kernel.
    pub vmlinux: Option<PathBuf>,
    /// The host kernel's symbols, for a perf.data, which does not hold them.
    pub kallsyms: Option<PathBuf>,
    /// What the guests ran.
    pub guests: Vec<GuestSymbols>,
    /// Where to ask for what this machine lacks.
    pub servers: Option<DebugServers>,
}

/// Gets a download's address, its size if known, and its reader. It returns the reader to use.
pub type Progress = for<'a> fn(&str, Option<u64>, &'a mut dyn Read) -> Box<dyn Read + 'a>;

/// debuginfod servers, and the limits on using them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DebugServers {
    /// They are asked in this order. With none, only the cache is used.
    pub urls: Vec<String>,
    /// The folder that keeps what was fetched.
    pub cache: PathBuf,
    /// How long a server may take to begin its answer.
    pub patience: Option<Duration>,
    /// How long one download may take.
    pub time_limit: Option<Duration>,
    /// How large one file may be, in bytes.
    pub size_limit: u64,
    /// Watches each download.
    pub progress: Option<Progress>,
}

impl DebugServers {
    /// Reads the variables that elfutils defines. Without `DEBUGINFOD_URLS` there are no servers.
    pub fn from_environment() -> Result<Option<Self>> {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let urls = variable("DEBUGINFOD_URLS").unwrap_or_default();
        let urls = urls.to_string_lossy();
        // Words such as `ima:ignore` are settings, not servers.
        let urls = urls
            .split_whitespace()
            .filter(|word| !word.starts_with("ima:"));
        let urls: Vec<String> = urls
            .map(|url| match url.contains("://") {
                true => url.to_owned(),
                false => format!("http://{url}"),
            })
            .collect();
        if urls.is_empty() {
            return Ok(None);
        }
        // 0 lifts a limit.
        let limit = |name: &str, default: u64| -> Result<Option<u64>> {
            let given = variable(name).map(|text| text.to_string_lossy().trim().parse());
            let given = given
                .transpose()
                .with_context(|| format!("{name} is not a number"))?;
            Ok(Some(given.unwrap_or(default)).filter(|&limit| limit > 0))
        };
        let under = |name, tail| variable(name).map(|folder| Path::new(&folder).join(tail));
        let cache = under("DEBUGINFOD_CACHE_PATH", "")
            .or(under("XDG_CACHE_HOME", "debuginfod_client"))
            .or(under("HOME", ".cache/debuginfod_client"));
        Ok(Some(Self {
            urls,
            cache: cache.context("DEBUGINFOD_URLS needs a cache; set DEBUGINFOD_CACHE_PATH")?,
            patience: limit("DEBUGINFOD_TIMEOUT", 90)?.map(Duration::from_secs),
            time_limit: limit("DEBUGINFOD_MAXTIME", 600)?.map(Duration::from_secs),
            size_limit: limit("DEBUGINFOD_MAXSIZE", 8 << 30)?.unwrap_or(u64::MAX),
            progress: None,
        }))
    }
}

/// A file that names a guest's addresses: an ELF file as it was linked, or text like kallsyms.
#[derive(Clone, Debug, PartialEq)]
pub struct GuestSymbols {
    /// The VM's name or its VMM's pid. Without one, every VM.
    pub vm: Option<String>,
    /// The file.
    pub path: PathBuf,
}

impl FromStr for GuestSymbols {
    type Err = Infallible;

    /// Reads `[VM=]FILE`. A file that exists may have `=` in its name.
    fn from_str(text: &str) -> Result<Self, Infallible> {
        let named = text.split_once('=').filter(|_| !Path::new(text).exists());
        Ok(Self {
            vm: named.map(|(vm, _)| vm.into()),
            path: named.map_or(text, |(_, path)| path).into(),
        })
    }
}
