//! `consan merge`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Error;
use crate::output::Files;
use crate::publish::Publisher;
use crate::report::merge::merge;
use crate::report::{Report, SCHEMA};
use crate::status::Status;

/// Combine the JSON reports of shards or ranks; a missing shard gives 90
#[derive(Debug, Args)]
pub struct Merge {
    /// Reports that `--json` wrote
    #[arg(value_name = "REPORT.json", required = true)]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    publisher: Publisher,
}

impl Merge {
    pub fn execute(self) -> Result<Status, Error> {
        self.publisher.check_paths(Files { inputs: self.reports.clone(), ..Files::default() })?;
        let read_all = || self.reports.iter().map(|path| read(path)).collect::<Result<_, _>>();
        self.publisher.publish(&self.publisher.console(), || read_all().map(merge))
    }
}

fn read(path: &Path) -> Result<Report, Error> {
    let not_a_report =
        |error| Error::content(path, format!("not a JSON report of `consan run`, `replay` or `merge`: {error}"));
    let file = File::open(path).map_err(Error::file("read", path))?;
    let value: Value = serde_json::from_reader(BufReader::new(file)).map_err(not_a_report)?;
    if let Some(schema) = value["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        let message =
            format!("the report has schema {schema}, which is newer than this consan's ({SCHEMA}); upgrade consan");
        return Err(Error::content(path, message));
    }
    let report = Report::deserialize(value).map_err(not_a_report)?;
    match &report.shard {
        Some(shard) if shard.index >= shard.count => {
            Err(Error::content(path, "its shard's index is not below the count"))
        }
        _ => Ok(report),
    }
}
