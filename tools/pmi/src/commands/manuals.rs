// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi manuals`: writes the man pages and shell completions, for `make install` and packagers.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "pmi"),
    (Shell::Fish, "fish/vendor_completions.d", "pmi.fish"),
    (Shell::Zsh, "zsh/site-functions", "_pmi"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to put them, such as /usr/local/share or ~/.local/share
    folder: PathBuf,
}

pub fn run(args: Args, command: clap::Command) -> anyhow::Result<ExitCode> {
    write(&args, command).with_context(|| format!("cannot write to {}", args.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write(args: &Args, command: clap::Command) -> std::io::Result<()> {
    let pages = args.folder.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(command.clone(), pages)?;

    for (shell, folder, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), "pmi", &mut script);
        let folder = args.folder.join(folder);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(name), script)?;
    }
    Ok(())
}
