//! Random changes at a source and random faults in its sync, in every mode, judged by the trial's own model.

use std::fs;
use std::marker::PhantomData;
use std::time::Duration;

use chferry_pipeline::failpoint::Failpoint;
use fastrand::Rng;

use super::{Subject, Trial, airbyte, elasticsearch, files, mongodb, mysql, postgres, trial_at};
use crate::support::http::Request;
use crate::support::{Call, Fault, Moment, Running, Server, Site, for_each, seeded};

const MODES: [&str; 4] = ["overwrite", "append", "dedup", "history"];

#[derive(Clone, Copy, Debug)]
enum Mishap {
    KillAtFailpoint,
    KillAtRandom,
    KillClickHouse,
    KillSource,
    CutConnections,
    LoseReplies,
    /// A request waits until another writer has taken over and finished.
    Stall,
    FullDisk,
    LoseOutbox,
    DamageOutbox,
    TwoWriters,
}

const MISHAPS: [Mishap; 11] = {
    use Mishap::*;
    [
        KillAtFailpoint,
        KillAtRandom,
        KillClickHouse,
        KillSource,
        CutConnections,
        LoseReplies,
        Stall,
        FullDisk,
        LoseOutbox,
        DamageOutbox,
        TwoWriters,
    ]
};

struct Campaign<S> {
    trial: Trial<S>,
    mode: &'static str,
    /// The short run shares its sources' servers with other tests.
    may_kill_source: bool,
    random: Rng,
    next_id: u64,
    revision: i64,
}

/// `CHFERRY_CAMPAIGN_FAULTS` is the number for each source and mode. Without it, each source has a few in one mode.
fn nothing_is_lost_or_doubled<S: Subject>(_: PhantomData<S>) {
    let (mut random, server) = (seeded(std::any::type_name::<S>()), Server::private());
    let wanted = std::env::var("CHFERRY_CAMPAIGN_FAULTS").ok().map(|count| count.parse().expect("a number of faults"));
    let modes = if wanted.is_some() { &MODES[..] } else { &MODES[random.usize(..4)..][..1] };
    for mode in modes {
        let mut site = Site::on(server.clone());
        site.is_native = random.bool();
        let trial = trial_at(site.proxied(), if wanted.is_some() { S::create_apart } else { S::create });
        let may_kill_source = wanted.is_some() && trial.source.server().is_some();
        let mut campaign = Campaign { trial, mode, may_kill_source, random: random.fork(), next_id: 200, revision: 0 };
        let mut faults = 0;
        while faults < wanted.unwrap_or(3) {
            // The recovery from one fault may meet the next.
            for _ in 0..campaign.random.u8(1..4) {
                campaign.change_source();
                let mishap = MISHAPS[campaign.random.usize(..MISHAPS.len())];
                println!("== {mode}: {mishap:?}");
                if campaign.suffer(mishap) {
                    println!("met: {mishap:?}");
                    faults += 1;
                }
            }
            campaign.finish_and_judge();
        }
    }
}

impl<S: Subject> Campaign<S> {
    fn call(&self) -> Call {
        self.trial.call(&format!("--mode {}", self.mode)).short_lease()
    }

    fn elsewhere(&self) -> Call {
        self.call().env("CHFERRY_DATA_DIR", self.trial.site.path("elsewhere"))
    }

    fn change_source(&mut self) {
        let first = self.next_id;
        self.next_id += self.random.u64(1..30);
        self.trial.insert(first..self.next_id);
        let ids = Vec::from_iter(self.trial.items.keys().copied());
        let [updated, deleted] = [(); 2].map(|()| ids[self.random.usize(..ids.len())]);
        if self.mode != "append" {
            self.revision += 1;
            self.trial.update(updated..updated + 1, self.revision);
        }
        if self.mode == "overwrite" || (self.mode != "append" && S::TELLS_OF_DELETES) {
            self.trial.delete(deleted..deleted + 1);
        }
    }

    /// Whether the run met the fault. One that ends first does not count.
    fn suffer(&mut self, mishap: Mishap) -> bool {
        let site = &self.trial.site;
        let met = match mishap {
            Mishap::KillAtFailpoint => {
                let failpoint = Failpoint::ALL[self.random.usize(..Failpoint::ALL.len())];
                self.call().killed_at(failpoint, 1).run().was_killed()
            }
            Mishap::KillAtRandom => self.at_a_random_request(|_, running| running.signal(libc::SIGKILL)),
            Mishap::KillClickHouse => self.at_a_random_request(|trial, _| {
                trial.site.server.kill();
                trial.site.server.revive();
            }),
            Mishap::KillSource => {
                self.may_kill_source
                    && self.at_a_random_request(|trial, _| trial.source.server().unwrap().restart(false).unwrap())
            }
            Mishap::CutConnections | Mishap::LoseReplies => {
                let fault = if matches!(mishap, Mishap::LoseReplies) { Fault::LoseReply } else { Fault::Refuse };
                let mut random = self.random.fork();
                let spoiled = site.proxy().spoil(move |_| (random.u8(..5) == 0).then_some(fault));
                self.call().run();
                spoiled.try_recv().is_ok()
            }
            Mishap::Stall => {
                let picks = [Request::inserts_block, Request::writes_state][self.random.usize(..2)];
                let (trap, mut running) = (site.proxy().hold(1, picks), self.call().start());
                let held = trap.wait_while(|| !running.has_ended());
                running.signal(libc::SIGSTOP);
                // A source that allows one reader turns the second away.
                let mut second = self.elsewhere().start();
                second.ends_within(Duration::from_secs(5));
                let met = held.map(|held| held.let_through()).is_some();
                running.end_with(libc::SIGCONT);
                second.wait();
                met
            }
            Mishap::FullDisk => self.call().file_size_limit(self.random.u64(8..600)).run().status.code() == Some(1),
            Mishap::LoseOutbox | Mishap::DamageOutbox => {
                let picks = [Request::inserts_block, Request::saves_position][self.random.usize(..2)];
                let moment = [Moment::Before, Moment::After][self.random.usize(..2)](1, picks);
                let was_killed = site.proxy().kill_at(moment, self.call()).was_killed();
                let folders = fs::read_dir(site.path("data/outbox")).unwrap().map(|folder| folder.unwrap().path());
                for file in folders.flat_map(|folder| fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path()) {
                    let mut bytes = fs::read(&file).unwrap();
                    if matches!(mishap, Mishap::LoseOutbox) {
                        fs::remove_file(file).unwrap();
                    } else if !bytes.is_empty() && self.random.bool() {
                        let place = self.random.usize(..bytes.len());
                        bytes[place] ^= 1 << self.random.u8(..8);
                        fs::write(file, bytes).unwrap();
                    }
                }
                was_killed
            }
            Mishap::TwoWriters => {
                let both = [self.call().start(), self.elsewhere().start()].map(Running::wait);
                both.iter().any(|ended| !ended.status.success())
            }
        };
        self.trial.site.proxy().spoil(|_| None);
        met
    }

    /// Strikes somewhere in the work that one of the run's requests starts.
    fn at_a_random_request(&mut self, strike: impl FnOnce(&Trial<S>, &mut Running)) -> bool {
        let trap = self.trial.site.proxy().hold(self.random.usize(1..16), |_| true);
        let mut running = self.call().start();
        let Some(held) = trap.wait_while(|| !running.has_ended()) else { return false };
        held.let_through();
        std::thread::sleep(Duration::from_micros(self.random.u64(..20_000)));
        strike(&self.trial, &mut running);
        running.wait();
        true
    }

    fn finish_and_judge(&self) {
        // A renewal that was on its way can make a dead writer look alive once more.
        let ended = Some(self.call().run()).filter(|ended| !ended.mentions("another chferry"));
        ended.unwrap_or_else(|| self.call().run()).exited(0);
        self.trial.check(if matches!(self.mode, "dedup" | "history") { "items__current" } else { "items" });
        if self.mode == "history" {
            let twice = "SELECT toString(tuple(*)) FROM items QUALIFY count() OVER (PARTITION BY id, __version) > 1";
            self.trial.site.check(twice, &[]);
        }
    }
}

for_each!([nothing_is_lost_or_doubled] {
    an_index: (PhantomData::<elasticsearch::Index>),
    a_file: (PhantomData::<files::JsonLines>),
    a_connector: (PhantomData::<airbyte::Scripted>),
    a_mongodb_log: (PhantomData::<mongodb::Collection<true>>),
    a_mongodb_cursor: (PhantomData::<mongodb::Collection<false>>),
    a_mysql_log: (PhantomData::<mysql::Table<true>>),
    a_mysql_cursor: (PhantomData::<mysql::Table<false>>),
    a_postgres_log: (PhantomData::<postgres::Table<true>>),
    a_postgres_cursor: (PhantomData::<postgres::Table<false>>),
});
