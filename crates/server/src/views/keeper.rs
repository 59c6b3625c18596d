//! The thread that builds a view, and then watches or refreshes it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use chferry_api::view::{View, ViewState, ViewStatus};
use chferry_core::{Context, Error, Result};
use chferry_pipeline::Session;
use chferry_pipeline::views::State;

use super::{PLANS, Plan, interval_of};
use crate::crew::Crew;
use crate::{App, Reply, clock};

const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

pub struct Keeper {
    pub view: View,
    /// As it was when the keeper was enlisted.
    pub plan: Plan,
    pub status: Mutex<ViewStatus>,
    pub crew: Crew,
}

impl Keeper {
    pub fn enlist(view: &View, app: &App) -> Reply<Arc<Self>> {
        let plan = Plan::of(view, app)?;
        let status = ViewStatus {
            status: if plan.built_at.is_some() { ViewState::Live } else { ViewState::Building },
            error: None,
            refreshed_at: plan.built_at.filter(|_| view.refresh.is_some()).map(clock::text),
        };
        let keeper = Arc::new(Self { view: view.clone(), plan, status: Mutex::new(status), crew: Crew::default() });
        app.views.0.lock().insert(view.name.clone(), keeper.clone());
        Ok(keeper)
    }

    pub fn begin(self: &Arc<Self>, app: &Arc<App>) -> Reply<()> {
        let (keeper, interval) = (self.clone(), interval_of(&self.view)?);
        if app.stop.is_requested() {
            return Ok(());
        }
        Ok(self.crew.spawn(app, "view", move |app, context| keeper.work(interval, app, context))?)
    }

    fn work(&self, interval: Option<Duration>, app: &App, context: &Context) {
        let (mut plan, mut is_first, mut backoff) = (self.plan.clone(), true, Duration::ZERO);
        let age = |built_at| Duration::from_secs_f64(clock::seconds_since(built_at));
        let mut pause =
            interval.zip(plan.built_at).map_or(Duration::ZERO, |(interval, at)| interval.saturating_sub(age(at)));
        while !context.stop.wait(pause) {
            if plan.built_at.is_none() && self.waits_for_another(app) {
                pause = Duration::from_millis(50);
                continue;
            }
            let complain = |error: Error| self.status.lock().error = Some(error.to_string());
            let Some(session) = app.patient_session(&self.view.destination, context, complain) else { return };
            let started = clock::now();
            let outcome = match interval {
                Some(_) => session
                    .refresh_view(&plan.view)
                    .and_then(|()| self.note_built(&mut plan, app))
                    .map(|()| ViewState::Live),
                None => self.tend(&session, &mut plan, is_first, app),
            };
            if context.stop.is_requested() {
                return;
            }
            let usual = interval.unwrap_or(WATCH_INTERVAL);
            (pause, backoff) = match &outcome {
                // A refresh that takes longer than its interval still leaves ClickHouse a pause.
                Ok(_) => (usual.saturating_sub(age(started)).max(usual / 4), Duration::ZERO),
                Err(_) => {
                    let backoff = (backoff * 2).clamp(WATCH_INTERVAL, LONGEST_PAUSE);
                    (interval.map_or(backoff, |interval| interval.min(backoff)), backoff)
                }
            };
            is_first = false;
            self.report(outcome);
        }
    }

    /// A backfill reaches no view on its target, so a view on that comes after it.
    fn waits_for_another(&self, app: &App) -> bool {
        let feeders = self.plan.view.source.iter().flat_map(|source| app.views.feeding(&self.view.destination, source));
        self.view.backfill && feeders.into_iter().any(|other| other.status.lock().status == ViewState::Building)
    }

    fn tend(&self, session: &Session, plan: &mut Plan, is_first: bool, app: &App) -> Result<ViewState> {
        if plan.built_at.is_none() {
            session.start_view(&plan.view, self.view.backfill)?;
            self.note_built(plan, app)?;
        } else if is_first {
            session.mend_view(&plan.view, true)?;
        }
        let mut state = session.view_state(&plan.view)?;
        if state == Some(State::Stale) {
            self.status.lock().status = ViewState::Building;
            // Usually the sync that made it stale is about to rebuild it.
            session.context().stop.wait(Duration::from_secs(1));
            session.mend_view(&plan.view, false)?;
            state = session.view_state(&plan.view)?;
        }
        match state {
            Some(State::Failed(why)) => Err(Error::new(why)),
            Some(State::Live) => Ok(ViewState::Live),
            Some(State::Filling | State::Stale) => Ok(ViewState::Building),
            None => {
                Err(Error::new(format!("{} has been dropped; delete the view and create it again", plan.view.name)))
            }
        }
    }

    fn note_built(&self, plan: &mut Plan, app: &App) -> Result<()> {
        plan.built_at = Some(clock::now());
        self.status.lock().refreshed_at = plan.built_at.filter(|_| self.view.refresh.is_some()).map(clock::text);
        Ok(app.store.put(PLANS, &self.view.name, plan)?)
    }

    fn report(&self, outcome: Result<ViewState>) {
        let (mut status, error) = (self.status.lock(), outcome.as_ref().err().map(Error::to_string));
        if let Some(error) = error.as_ref().filter(|error| status.error.as_ref() != Some(error)) {
            tracing::warn!(view = self.view.name, error, "a view has failed");
        }
        (status.status, status.error) = (outcome.unwrap_or(ViewState::Failed), error);
    }
}
