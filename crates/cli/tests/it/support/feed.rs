//! JSON records, written as text, that reach the table `events` by one way or another.

use std::fs;
use std::ops::Deref;

use super::{Call, Connector, Ended, Running, Site, StreamSpec};

const STREAM: &str = "events";
const FILE: &str = "events.jsonl";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    File,
    /// A sync takes the records with it.
    Stdin,
    /// An incremental stream.
    Airbyte,
    /// A stream that is always read whole, and can resume that.
    AirbyteRefresh,
}

pub struct Feed {
    site: Site,
    pub via: Via,
    connector: Option<Connector>,
}

impl Feed {
    pub fn new(via: Via) -> Self {
        Self::at(Site::new(), via)
    }

    pub fn at(site: Site, via: Via) -> Self {
        let stream = match via {
            Via::File | Via::Stdin => None,
            Via::Airbyte => Some(StreamSpec::new(STREAM)),
            Via::AirbyteRefresh => Some(StreamSpec::new(STREAM).resumable_refresh()),
        };
        site.write(FILE, "");
        Self { connector: stream.map(|stream| Connector::new(&site, [stream])), site, via }
    }

    /// Through a connector that declares `stream`, which must be named `events`.
    pub fn declared(stream: StreamSpec) -> Self {
        let site = Site::new();
        Self { connector: Some(Connector::new(&site, [stream])), site, via: Via::Airbyte }
    }

    pub fn with(mut self, records: &[impl AsRef<str>]) -> Self {
        self.add(records);
        self
    }

    pub fn add(&mut self, records: &[impl AsRef<str>]) {
        match &mut self.connector {
            Some(connector) => connector.append(&self.site, STREAM, records),
            None => self.site.append(FILE, lines(records)),
        }
    }

    pub fn replace(&mut self, records: &[impl AsRef<str>]) {
        match &mut self.connector {
            Some(connector) => connector.replace(&self.site, STREAM, records),
            None => self.site.write(FILE, lines(records)),
        }
    }

    pub fn redeclare(&mut self, stream: StreamSpec) {
        self.connector.as_mut().expect("only a connector declares").redeclare(&self.site, stream);
    }

    pub fn fail_after(&self, messages: Option<usize>) {
        self.connector.as_ref().expect("only a connector fails").fail_after(&self.site, messages);
    }

    /// What names it on the command line.
    pub fn source(&self) -> String {
        match &self.connector {
            Some(connector) => connector.source(),
            None if self.via == Via::Stdin => "- --format jsonl --into {db}.events".into(),
            None => FILE.into(),
        }
    }

    pub fn call_sync(&self, options: &str) -> Call {
        let call = self.call(&format!("sync {} {options}", self.source()));
        if self.via != Via::Stdin {
            return call;
        }
        let records = fs::read(self.path(FILE)).unwrap();
        self.write(FILE, "");
        call.input(records)
    }

    pub fn follow(&self, options: &str) -> Running {
        let pace = if self.connector.is_some() { "--poll-every 100ms" } else { "" };
        self.call_sync(&format!("--follow {pace} {options}")).start()
    }

    #[track_caller]
    pub fn sync(&self, options: &str, status: i32) -> Ended {
        self.call_sync(options).exits(status)
    }
}

impl Deref for Feed {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

fn lines(records: &[impl AsRef<str>]) -> String {
    records.iter().flat_map(|record| [record.as_ref(), "\n"]).collect()
}
