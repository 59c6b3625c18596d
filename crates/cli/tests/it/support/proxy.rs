//! Stands between chferry and ClickHouse, and spoils the requests that a test picks.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use super::http::{Listener, Reply, Request};
use super::{Call, DEADLINE, Ended};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection closes, and the server hears nothing.
    Refuse,
    /// The server does the work, and then the connection closes.
    LoseReply,
    /// The server hears nothing. The answer is an empty 200 with this error code in a header.
    ExceptionHeader(u32),
}

/// The nth request of a kind, counting from one. Unlike a failpoint, it needs nothing of the binary.
#[derive(Clone, Copy)]
pub enum Moment {
    /// The server never hears of it.
    Before(usize, fn(&Request) -> bool),
    /// The server carries it out, and nobody hears the reply.
    After(usize, fn(&Request) -> bool),
}

pub struct Proxy {
    listener: Listener,
    rule: Arc<Mutex<Rule>>,
}

type Rule = Box<dyn FnMut(&Request) -> Treatment + Send>;

enum Treatment {
    Now(Option<Fault>),
    Later(Receiver<Option<Fault>>),
}

/// A request that has reached the proxy and no further. Dropping it refuses it.
pub struct Held {
    pub request: Request,
    verdict: Sender<Option<Fault>>,
}

pub struct Trap(Receiver<Held>);

impl Proxy {
    pub fn start(server_port: u16, is_native: bool) -> Self {
        let rule: Arc<Mutex<Rule>> = Arc::new(Mutex::new(Box::new(|_| Treatment::Now(None))));
        let shared_rule = rule.clone();
        let answer = move |request: Request| {
            let treatment = shared_rule.lock().unwrap()(&request);
            let fault = match treatment {
                Treatment::Now(fault) => fault,
                Treatment::Later(verdict) => verdict.recv().unwrap_or(Some(Fault::Refuse)),
            };
            match fault {
                None => request.send(server_port).ok(),
                Some(Fault::Refuse) => None,
                Some(Fault::LoseReply) => request.send(server_port).ok().and(None),
                Some(Fault::ExceptionHeader(code)) if is_native => Some(super::native::exception(code)),
                Some(Fault::ExceptionHeader(code)) => {
                    Some(Reply::ok("X-ClickHouse-Exception-Code", &code.to_string(), ""))
                }
            }
        };
        let listener = if is_native { Listener::start_native(server_port, answer) } else { Listener::start(answer) };
        Self { listener, rule }
    }

    pub fn port(&self) -> u16 {
        self.listener.port
    }

    /// From now on `choose` sees every request. Gives those that it spoils.
    pub fn spoil(&self, mut choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) -> Receiver<Request> {
        let (spoiled, receiver) = channel();
        *self.rule.lock().unwrap() =
            Box::new(move |request| Treatment::Now(choose(request).inspect(|_| drop(spoiled.send(request.clone())))));
        receiver
    }

    /// From now on every request passes, and a copy is kept.
    pub fn record(&self) -> Receiver<Request> {
        let (seen, receiver) = channel();
        self.spoil(move |request| seen.send(request.clone()).ok().and(None));
        receiver
    }

    /// Holds the `nth` request that `picks` accepts, counting from one. All others pass.
    pub fn hold(&self, nth: usize, picks: fn(&Request) -> bool) -> Trap {
        let (trap, receiver) = channel();
        let mut count = 0;
        *self.rule.lock().unwrap() = Box::new(move |request| {
            count += usize::from(picks(request));
            if count != nth || !picks(request) {
                return Treatment::Now(None);
            }
            let (verdict, later) = channel();
            let _ = trap.send(Held { request: request.clone(), verdict });
            Treatment::Later(later)
        });
        Trap(receiver)
    }

    /// Runs the call, and kills it at the moment unless it ends first.
    #[track_caller]
    pub fn kill_at(&self, moment: Moment, call: Call) -> Ended {
        let (Moment::Before(nth, picks) | Moment::After(nth, picks)) = moment;
        let (trap, mut running) = (self.hold(nth, picks), call.start());
        let held = trap.wait_while(|| !running.has_ended());
        let ended = running.end_with(libc::SIGKILL);
        if let (Some(held), Moment::After(..)) = (held, moment) {
            held.let_through();
        }
        self.spoil(|_| None);
        self.wait_until_idle();
        ended
    }

    pub fn wait_until_idle(&self) {
        self.listener.wait_until_idle();
    }
}

impl Trap {
    #[track_caller]
    pub fn wait(self) -> Held {
        self.0.recv_timeout(DEADLINE).expect("the request should come")
    }

    /// `None` if the request has not come by the time that `goes_on` fails.
    pub fn wait_while(self, mut goes_on: impl FnMut() -> bool) -> Option<Held> {
        let mut held = None;
        super::wait_until("the request comes, or its sender ends", || {
            held = self.0.recv_timeout(std::time::Duration::from_millis(20)).ok();
            held.is_some() || !goes_on()
        });
        held
    }
}

impl Held {
    pub fn let_through(self) {
        self.verdict.send(None).unwrap();
    }

    /// Gives the request, which can still be sent to the server later.
    pub fn spoil(self, fault: Fault) -> Request {
        self.verdict.send(Some(fault)).unwrap();
        self.request
    }
}

impl Request {
    pub fn writes_state(&self) -> bool {
        self.sql().starts_with("INSERT") && self.sql().contains("_chferry_state")
    }

    pub fn saves_position(&self) -> bool {
        self.writes_state() && self.body.windows(7).any(|kind| kind == b"\x06stream")
    }

    pub fn inserts_block(&self) -> bool {
        self.sql().ends_with("FORMAT Native") && !self.writes_state()
    }

    pub fn inserts_rows(&self) -> bool {
        self.inserts_block() && !self.sql().contains("__rejects")
    }

    pub fn swaps(&self) -> bool {
        self.sql().starts_with("EXCHANGE") || self.sql().starts_with("RENAME")
    }

    pub fn token(&self) -> &str {
        self.parameter("insert_deduplication_token").expect("an insert has a token")
    }
}
