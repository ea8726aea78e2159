// SPDX-License-Identifier: MIT OR Apache-2.0

//! Converts between the paths and the ids of cgroup v2.

use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The mounted cgroup v2 hierarchy. Its paths are as in /proc/PID/cgroup, such as `/user.slice`.
#[derive(Debug, Clone)]
pub struct Hierarchy {
    mount: PathBuf,
}

impl Hierarchy {
    /// Finds the hierarchy among the mounts.
    pub fn find() -> io::Result<Self> {
        let mounts = fs::read("/proc/self/mounts")?;
        let mount = String::from_utf8_lossy(&mounts).lines().find_map(|line| {
            let mut fields = line.split(' ').skip(1);
            let path = fields.next()?;
            (fields.next()? == "cgroup2").then(|| path.replace("\\040", " ").into())
        });
        let missing = "cgroup v2 is not mounted; run `mount -t cgroup2 none /sys/fs/cgroup`";
        Ok(Self {
            mount: mount.ok_or(io::Error::new(io::ErrorKind::NotFound, missing))?,
        })
    }

    /// The id and the plain path of a cgroup. `path` may start with the mount point, or lack its
    /// first slash.
    pub fn resolve(&self, path: &Path) -> io::Result<(u64, PathBuf)> {
        let inside = path
            .strip_prefix(&self.mount)
            .or(path.strip_prefix("/"))
            .unwrap_or(path);
        let missing = || {
            let (path, mount) = (path.display(), self.mount.display());
            let text = format!("there is no cgroup {path}; name a folder under {mount}");
            io::Error::new(io::ErrorKind::NotFound, text)
        };
        let folder = self
            .mount
            .join(inside)
            .canonicalize()
            .map_err(|_| missing())?;
        match (folder.strip_prefix(&self.mount), fs::metadata(&folder)?) {
            (Ok(inside), found) if found.is_dir() => Ok((found.ino(), Path::new("/").join(inside))),
            _ => Err(missing()),
        }
    }

    /// The folder of the cgroup at the plain `path`.
    pub fn folder(&self, path: &Path) -> PathBuf {
        self.mount.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The id and the path of every cgroup.
    pub fn list(&self) -> Vec<(u64, PathBuf)> {
        let mut found: Vec<_> = self.resolve(Path::new("/")).into_iter().collect();
        let mut next = 0;
        while let Some((_, parent)) = found.get(next).cloned() {
            next += 1;
            // A cgroup may go away under us.
            for entry in fs::read_dir(self.folder(&parent))
                .into_iter()
                .flatten()
                .flatten()
            {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    found.push((entry.ino(), parent.join(entry.file_name())));
                }
            }
        }
        found
    }
}
