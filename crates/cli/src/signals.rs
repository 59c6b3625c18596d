//! SIGINT and SIGTERM: the first asks the work to stop, the second ends the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use chferry_core::{Error, Explain, Result, Stop};

use crate::exit::Exit;
use crate::terminal::Terminal;

/// `timeout` and others signal the process and then its group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(50);

pub struct Signals {
    is_heeded: Arc<AtomicBool>,
}

impl Signals {
    /// Until [`Self::leave_to_work`], the first signal already ends the process.
    pub fn watch(stop: Stop, terminal: Arc<Terminal>) -> Result<Self> {
        let mut arrivals =
            signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).explain(|| "cannot watch for signals".into())?;
        let signals = Self { is_heeded: Arc::default() };
        let is_heeded = signals.is_heeded.clone();
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            let mut arrivals = arrivals.forever();
            arrivals.next();
            if is_heeded.load(Ordering::SeqCst) {
                let first = Instant::now();
                terminal.announce_stop();
                stop.request();
                arrivals.find(|_| first.elapsed() > ECHO);
            }
            terminal.fail(&Error::interrupted());
            std::process::exit(Exit::Failed as i32);
        })?;
        Ok(signals)
    }

    /// Says that what runs from now on watches the stop, and has something to finish.
    pub fn leave_to_work(&self) {
        self.is_heeded.store(true, Ordering::SeqCst);
    }
}
