//! One measured load: a clean server, the command, a check of the rows.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cases::{Contender, Mode, SMALL_ROWS, Tool};
use crate::data::{Format, Input};
use crate::measure::{Usage, output_of, usage_of};
use crate::served::Served;
use crate::server::{DATABASE, Server, TABLE};
use crate::{SCRATCH, airbyte, dlt, verify};

pub struct Bench {
    /// Holds the data, and whatever else is worth keeping between runs.
    pub root: PathBuf,
    pub server: Server,
    pub chferry: Option<PathBuf>,
    pub verifies: bool,
}

pub struct Sample {
    pub tool: Usage,
    /// ClickHouse's, while the tool ran.
    pub server_cpu: Duration,
    /// ClickHouse's, from then until it was idle: the merges that the tool left it with.
    pub server_cpu_after: Duration,
    /// Of the server that the tool read from, if there is one.
    pub source_cpu: Option<Duration>,
}

enum Timed {
    Command(Command),
    Run(Served),
}

impl Bench {
    pub fn run(&self, contender: &Contender) -> Result<Sample> {
        let server = &self.server;
        let file = contender.input.prepare(&self.root, server)?;
        let scratch = tempfile::tempdir_in(self.root.join(SCRATCH))?;
        server.reset()?;
        let mut timed = self.set_up(contender, &file, scratch.path())?;
        let rows_before = server.count_rows()?;
        // Nobody is to pay for a cold page cache.
        output_of(&mut piped(&file, Command::new("wc").arg("-c")))?;

        let sample = match &mut timed {
            Timed::Command(command) => self.measure(command, None)?,
            Timed::Run(served) => self.measure_work(|| served.run_sync("events", &file, Some(TABLE)), None)?,
        };
        let (loaded, expected) = (server.count_rows()?.saturating_sub(rows_before), contender.input.rows);
        ensure!(loaded == expected, "{} loaded {loaded} rows of {expected}", contender.name());
        if let Tool::Destination(_) = contender.tool {
            // Each block is one part, however they have merged since.
            let parts: u64 = server.query(&format!("SELECT uniqExact(__batch) FROM {TABLE}_0"))?.parse()?;
            eprintln!("{expected} rows made {parts} parts");
            ensure!(parts <= 1 + expected / 10_000, "{expected} rows made {parts} parts");
        }
        Ok(sample)
    }

    /// Runs the command, and waits for the merges after it. `source_cpu` tells what a source has used so far.
    pub fn measure(&self, command: &mut Command, source_cpu: Option<&dyn Fn() -> Result<Duration>>) -> Result<Sample> {
        let sample = self.measure_work(|| usage_of(command), source_cpu)?;
        if self.verifies {
            verify::after(command, sample.tool.wall, &self.server)?.inspect(|sentence| println!("{sentence}"));
        }
        Ok(sample)
    }

    fn measure_work(
        &self,
        work: impl FnOnce() -> Result<Usage>,
        source_cpu: Option<&dyn Fn() -> Result<Duration>>,
    ) -> Result<Sample> {
        let (server, source) = (&self.server, || source_cpu.map(|so_far| so_far()).transpose());
        let (source_at_start, at_start) = (source()?, server.cpu()?);
        let tool = work()?;
        let at_end = server.cpu()?;
        server.wait_until_idle()?;
        let source_cpu = source()?.zip(source_at_start).map(|(end, start)| end.saturating_sub(start));
        Ok(Sample { tool, server_cpu: at_end - at_start, server_cpu_after: server.cpu()? - at_end, source_cpu })
    }

    /// `chferry sync` into the benchmark's database, still without a source.
    pub fn chferry_sync(&self, data_dir: &Path) -> Result<Command> {
        let mut command = Command::new(self.chferry.as_ref().context("there is no chferry to run")?);
        command.env("CHFERRY_TO", self.server.url()).args(["sync", "--data-dir"]).arg(data_dir);
        Ok(command)
    }

    /// Does what is not to be timed, and returns what is.
    fn set_up(&self, contender: &Contender, file: &Path, scratch: &Path) -> Result<Timed> {
        let command = match contender.tool {
            Tool::Served => return Served::start(self, scratch).map(Timed::Run),
            Tool::Curl { engine } => {
                match contender.input.format {
                    Format::Shaped { shape, .. } => self.server.create_table_of(&shape.columns(), engine)?,
                    _ => self.server.create_table(engine)?,
                }
                let insert = |path| self.server.insert_command(path, contender.clickhouse_format());
                if contender.input.format == Format::WithPayload {
                    self.server.query(&format!("ALTER TABLE {TABLE} ADD COLUMN payload String"))?;
                }
                let is_piped = matches!(contender.input.format, Format::Piped | Format::SmallFiles);
                Ok(if is_piped { piped(file, &insert(Path::new("-"))) } else { insert(file) })
            }
            Tool::Destination(mode) => {
                let chferry = self.chferry.as_ref().context("there is no chferry to run")?;
                Ok(airbyte::destination(chferry, &self.server, mode, file, scratch)?)
            }
            Tool::Dlt => dlt::command(&self.root, &self.server, file, scratch),
            Tool::Chferry(mode) if contender.input.format == Format::Piped => {
                Ok(piped(file, &self.sync_command(Path::new("-"), Format::Piped, mode, scratch)?))
            }
            Tool::Chferry(mode) => {
                if let Mode::Live(_) = mode {
                    self.make_live_table(mode, scratch)?;
                }
                self.sync_command(file, contender.input.format, mode, scratch)
            }
        };
        command.map(Timed::Command)
    }

    fn make_live_table(&self, mode: Mode, scratch: &Path) -> Result<()> {
        let first = Input { format: Format::JsonLines, rows: SMALL_ROWS };
        let copy = scratch.join("first.jsonl");
        // With other keys, so that every later row counts.
        let rows = fs_err::read_to_string(first.prepare(&self.root, &self.server)?)?;
        fs_err::write(&copy, rows.replace(r#"{"id":"#, r#"{"id":-"#))?;
        output_of(&mut self.sync_command(&copy, first.format, mode, scratch)?)?;
        self.server.wait_until_idle()
    }

    fn sync_command(&self, file: &Path, format: Format, mode: Mode, data_dir: &Path) -> Result<Command> {
        let mut command = self.chferry_sync(data_dir)?;
        if let Format::Airbyte { .. } = format {
            let mut source = OsString::from("airbyte+exec:");
            source.push(file.with_file_name(airbyte::CONNECTOR));
            command.arg(source).arg("--config").arg(file.with_file_name(airbyte::CONFIG)).args(["--into", DATABASE]);
        } else {
            command.arg(file).args(["--into", TABLE]);
        }
        if mode == Mode::Native {
            command.env("CHFERRY_TO", self.server.native_url());
        }
        if let Mode::First(options) | Mode::Live(options) = mode {
            command.args(options.split_whitespace());
        }
        Ok(command)
    }
}

/// The command, reading a file, or all files of a folder, through a pipe.
fn piped(input: &Path, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"find "$0" -type f | sort | xargs -d '\n' cat | "$@""#]).arg(input);
    shell.arg(command.get_program()).args(command.get_args());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}
