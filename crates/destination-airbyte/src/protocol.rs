//! The messages that the platform reads, one to a line of standard output.

use std::io::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use chferry_core::{Context, Error, ErrorKind, Report};
use chferry_pipeline::Summary;

/// If nobody reads them, the platform has gone, and will send again whatever it was not told of.
pub fn print(lines: &str) {
    let mut out = std::io::stdout().lock();
    let _ = out.write_all(lines.as_bytes()).and_then(|()| out.flush());
}

fn say(message: Value) {
    print(&format!("{message}\n"));
}

pub fn spec(spec: Value) {
    say(json!({"type": "SPEC", "spec": spec}));
}

pub fn connection_status(problem: Option<String>) {
    let status =
        problem.map_or(json!({"status": "SUCCEEDED"}), |problem| json!({"status": "FAILED", "message": problem}));
    say(json!({"type": "CONNECTION_STATUS", "connectionStatus": status}));
}

pub fn log(level: &str, message: &str) {
    say(json!({"type": "LOG", "log": {"level": level, "message": message}}));
}

/// `context`, with its warnings going to the platform.
pub fn logging(context: &Context) -> Context {
    let reporter = context.reporter.clone();
    let report = move |report: Report<'_>| match report {
        Report::Warning(warning) => log("WARN", warning),
        other => reporter.report(other),
    };
    Context { stop: context.stop.clone(), reporter: Arc::new(report) }
}

pub fn error_trace(error: &Error) {
    let failure_type = if error.kind() == ErrorKind::Usage { "config_error" } else { "system_error" };
    let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64);
    let error = json!({"message": explain(error), "failure_type": failure_type});
    say(json!({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": now, "error": error}}));
}

pub fn explain(error: &Error) -> String {
    with_cure(&error.to_string(), error.hint())
}

/// The platform's user has no flags to give, so a cure that needs one is put into the setting's name, or left out.
pub fn with_cure(problem: &str, cure: Option<&str>) -> String {
    let cure =
        cure.map(|cure| cure.replace("add --ignore-views", "turn on `ignore_views`").replace("--cluster", "`cluster`"));
    cure.filter(|cure| !cure.contains("--")).map_or_else(|| problem.to_owned(), |cure| format!("{problem}; {cure}"))
}

pub fn summary(summary: &Summary) {
    summary.attention.iter().for_each(|warning| log("WARN", warning));
    for stream in &summary.streams {
        log("INFO", &format!("`{}`: {} rows in {}", stream.stream, stream.rows, stream.table));
        if stream.rescued > 0 {
            let (count, column) = (stream.rescued, stream.rescued_in);
            log(
                "WARN",
                &format!("`{}`: {count} values did not fit their columns, and are kept in {column}", stream.stream),
            );
        }
        if let Some(rejects) = &stream.rejects_table {
            log(
                "WARN",
                &format!(
                    "`{}`: {} records could not be rows, and are kept in {rejects}",
                    stream.stream, stream.rejected
                ),
            );
        }
    }
}
