// SPDX-License-Identifier: MIT OR Apache-2.0

//! Creates the file of `-o FILE`: an earlier one becomes FILE.old, and sudo's user owns the new.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{fchown, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

/// The mode of a file with kernel addresses or others' command lines in it.
pub const PRIVATE: u32 = 0o600;
/// The mode of any other file, before the umask.
pub const ORDINARY: u32 = 0o666;

/// The name that a new file has yet to take. Dropping it removes the file, so a run that fails to
/// start leaves FILE and FILE.old as they were.
#[must_use]
pub struct Pending(Option<(TempPath, PathBuf)>);

/// Opens a file that [`Pending::commit`] will put at `path`. `-` is standard output, and a device
/// or a pipe is written as it is.
pub fn create(path: &Path, mode: u32) -> Result<(File, Pending)> {
    open(path, mode).with_context(|| format!("cannot write {}", path.display()))
}

fn open(path: &Path, mode: u32) -> io::Result<(File, Pending)> {
    if path == Path::new("-") || path == Path::new("/dev/stdout") {
        return Ok((
            io::stdout().as_fd().try_clone_to_owned()?.into(),
            Pending(None),
        ));
    }
    let names_descriptor = ["/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|p| path.starts_with(p));
    if names_descriptor || fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Ok((File::options().append(true).open(path)?, Pending(None)));
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    // Its error is plainer than one that names the temporary file.
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?;
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".pmi-")
        .permissions(Permissions::from_mode(mode));
    let (file, temporary) = builder.tempfile_in(folder)?.into_parts();
    if rustix::process::geteuid().is_root() {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        // Some file systems have no owners, and the file is still worth having.
        let _ = fchown(&file, id("SUDO_UID"), id("SUDO_GID"));
    }
    Ok((file, Pending(Some((temporary, path.into())))))
}

impl Pending {
    /// Moves an earlier file to FILE.old, and gives the new one its name.
    pub fn commit(self) -> Result<()> {
        let Some((temporary, path)) = self.0 else {
            return Ok(());
        };
        let mut old = path.clone().into_os_string();
        old.push(".old");
        match fs::rename(&path, &old) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            moved => moved.with_context(|| {
                format!("cannot keep the earlier {0} as {0}.old", path.display())
            })?,
        }
        let named = temporary.persist(&path).map_err(|failure| failure.error);
        named.with_context(|| format!("cannot write {}", path.display()))
    }
}
