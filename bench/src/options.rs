//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};

use crate::case::Case;

/// Measures Tollgate beside its peers on loopback, and prints Markdown tables.
#[derive(Parser)]
pub(crate) struct Options {
    /// A case to run (repeatable) [default: all but accounts, soak and new-keys]
    #[arg(long = "case", value_name = "NAME")]
    cases: Vec<Case>,
    /// Keep the contenders whose name contains this, in any letter case (repeatable)
    #[arg(long, value_name = "SUBSTRING")]
    only: Vec<String>,
    /// Runs for each contender; the tables show the median
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    pub(crate) rounds: u32,
    /// Length of one run
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
    pub(crate) seconds: u32,
    /// Keys in the case `accounts`
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(2..))]
    pub(crate) keys: u32,
    /// Add Spring Cloud Gateway to the cases `passing` and `latency`
    #[arg(long)]
    pub(crate) spring: bool,
    /// Load that Spring gets before it is measured, for its JIT compiler
    #[arg(long, value_name = "SECONDS", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    pub(crate) spring_warm_up: u32,
    /// The Tollgate binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    tollgate: Option<PathBuf>,
    /// A setting to pass to Tollgate (repeatable)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub(crate) settings: Vec<String>,
}

impl Options {
    pub(crate) fn cases(&self) -> Vec<Case> {
        let short = Case::value_variants().iter().copied().filter(|case| !case.is_long());
        if self.cases.is_empty() { short.collect() } else { self.cases.clone() }
    }

    pub(crate) fn selects(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.only.is_empty() || self.only.iter().any(|part| name.contains(&part.to_lowercase()))
    }

    /// An absolute path, because servers start in their own directories.
    pub(crate) fn tollgate(&self) -> std::io::Result<PathBuf> {
        match &self.tollgate {
            Some(path) => std::path::absolute(path),
            None => Ok(std::env::current_exe()?.with_file_name("tollgate")),
        }
    }
}
